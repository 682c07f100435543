// usage: token_ids MODEL_FOLDER MAX_TOKENS
//
// Reads a JSON string from each line, and prints the length of its first text and then its ids.
#include <nlohmann/json.hpp>

#include <iostream>

#include <ferry/base/program.h>
#include <ferry/text/text_model.h>

int main(int /*argc*/, char** argv) {
  return ferry::run_program([&] {
    const ferry::TextModel model(ferry::read_text_model_files(argv[1]), argv[1]);
    for (std::string line; std::getline(std::cin, line);) {
      const ferry::Encoding encoding = model.tokenizer->encode(
          nlohmann::json::parse(line).get<std::string>(), std::stoul(argv[2]));
      std::cout << encoding.first_length;
      for (const int32_t id : encoding.ids) std::cout << ' ' << id;
      std::cout << '\n';
    }
    return 0;
  });
}
