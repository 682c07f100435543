ferry_module(weights USES net loader_host report models LINKS nlohmann_json::nlohmann_json)
