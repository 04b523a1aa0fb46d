"""The wider zoo: more kinds of network than the zoo has, at their real sizes."""
