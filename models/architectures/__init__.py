"""Small, seeded forms of many architectures, to try dnnc on what exporters really write."""
