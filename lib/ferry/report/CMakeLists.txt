ferry_module(report USES formats image platform run LINKS ferry::crypto nlohmann_json::nlohmann_json)
