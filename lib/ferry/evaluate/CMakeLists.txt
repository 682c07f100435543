ferry_module(evaluate USES comparison experiment LINKS nlohmann_json::nlohmann_json)
