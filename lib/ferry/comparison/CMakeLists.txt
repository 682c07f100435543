ferry_module(comparison USES report LINKS nlohmann_json::nlohmann_json)
