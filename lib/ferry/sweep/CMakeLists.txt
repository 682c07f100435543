ferry_module(sweep USES evaluate LINKS nlohmann_json::nlohmann_json)
