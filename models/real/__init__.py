"""Real models, exactly as their exporter or publisher wrote them."""
