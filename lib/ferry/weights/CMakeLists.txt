ferry_module(weights USES net loader_host report models)
