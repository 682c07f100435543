ferry_module(run USES config formats LINKS nlohmann_json::nlohmann_json)
