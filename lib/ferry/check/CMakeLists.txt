ferry_module(check USES loader_host report LINKS nlohmann_json::nlohmann_json)
