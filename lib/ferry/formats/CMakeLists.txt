ferry_module(formats USES base LINKS nlohmann_json::nlohmann_json)
