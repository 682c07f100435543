ferry_module(report USES formats image run LINKS nlohmann_json::nlohmann_json)
