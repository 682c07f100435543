ferry_module(text USES base LINKS ferry::unistring nlohmann_json::nlohmann_json)
