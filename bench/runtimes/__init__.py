"""How dnnc's bundles and its peers load and run a model."""
