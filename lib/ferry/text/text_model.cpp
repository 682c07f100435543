#include <ferry/text/text_model.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <ferry/base/error.h>
#include <ferry/base/escape.h>
#include <ferry/base/files.h>
#include <ferry/base/hash.h>
#include <ferry/base/text.h>

namespace ferry {
namespace {
using Json = nlohmann::json;

constexpr int kLargestSize = 1 << 22;

Json json_of(const TextModelFiles& files, const char* name) {
  return files.contains(name) ? Json::parse(files.at(name)) : Json::object();
}

// Returns `otherwise` for a key that is absent or null.
template <class T>
T value_in(const Json& object, const char* key, const T& otherwise) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>() : otherwise;
}

void require_value(const Json& object, const char* key, const Json& wanted) {
  const Json found = value_in(object, key, wanted);
  if (found != wanted)
    throw InputError(
        fmt::format("it has {}={}, and Ferry has only {}", key, found.dump(), wanted.dump()));
}

// Calls `visit` with each member and its key in config.json.
template <class Config, class Visit>
void for_each_key(Config& config, const Visit& visit) {
  const bool distilled = config.is_distilled;
  visit(config.vocabulary, "vocab_size");
  visit(config.positions, "max_position_embeddings");
  visit(config.layers, distilled ? "n_layers" : "num_hidden_layers");
  visit(config.width, distilled ? "dim" : "hidden_size");
  visit(config.heads, distilled ? "n_heads" : "num_attention_heads");
  visit(config.hidden_width, distilled ? "hidden_dim" : "intermediate_size");
  visit(config.dropout, distilled ? "dropout" : "hidden_dropout_prob");
  visit(config.attention_dropout, distilled ? "attention_dropout" : "attention_probs_dropout_prob");
  visit(config.head_dropout, distilled ? "seq_classif_dropout" : "classifier_dropout");
  if (distilled) return;
  visit(config.token_types, "type_vocab_size");
  visit(config.eps, "layer_norm_eps");
}

BertConfig config_in(const Json& json) {
  const auto family = value_in<std::string>(json, "model_type", "");
  if (family.empty())
    throw InputError("there is no config.json of transformers beside the weights");
  if (family != "bert" && family != "distilbert")
    throw InputError("it is a `" + family + "`, which Ferry lacks");
  BertConfig config{.head_dropout = value_in(json, "hidden_dropout_prob", 0.1)};
  if (family == "distilbert")
    config = {.is_distilled = true, .token_types = 0, .layers = 6, .head_dropout = 0.2};
  for_each_key(config, [&]<class T>(T& member, const char* key) {
    member = value_in(json, key, member);
    const bool fits =
        std::is_integral_v<T> ? member >= 1 && member <= kLargestSize : member >= 0 && member < 1;
    if (!fits) throw InputError(fmt::format("its {} is out of range", key));
  });
  if (config.width % config.heads != 0)
    throw InputError("its width is not a multiple of its heads");
  require_value(json, config.is_distilled ? "activation" : "hidden_act", "gelu");
  require_value(json, "position_embedding_type", "absolute");
  require_value(json, "is_decoder", false);
  return config;
}

// Tokens that were added to a tokenizer are matched before any others.
void refuse_added_token(const std::string& token) {
  if (is_one_of(token, {"[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"})) return;
  throw InputError("its tokenizer has the added token `" + token +
                   "`, and Ferry has only BERT's own");
}

std::vector<std::string> vocabulary_in(const Json& tokenizer) {
  for (const Json& added : value_in(tokenizer, "added_tokens", Json::array()))
    refuse_added_token(added.at("content"));
  const Json& ids = tokenizer.at("model").at("vocab");
  std::vector<std::string> tokens;
  for (const auto& item : ids.items()) {
    const auto id = item.value().get<size_t>();
    if (id >= kLargestSize || item.key().find('\n') != std::string::npos)
      throw InputError("its vocabulary is damaged");
    tokens.resize(std::max(tokens.size(), id + 1));
    tokens[id] = item.key();
  }
  return tokens;
}

std::vector<std::string> vocabulary_in_lines(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  std::vector<std::string> tokens;
  for (std::string_view line : split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    tokens.emplace_back(line);
  }
  return tokens;
}

std::shared_ptr<const WordPiece> tokenizer_in(const TextModelFiles& files) {
  const Json settings = json_of(files, "tokenizer_config.json");
  const Json whole = json_of(files, "tokenizer.json");
  const auto part = [&](const char* name) { return value_in(whole, name, Json::object()); };
  const auto require_kind = [](const std::string& found, const char* wanted) {
    if (found.empty() || found.find(wanted) != found.npos) return;
    throw InputError("its tokenizer is a `" + found + "`, and Ferry has only BERT's WordPiece");
  };
  // Files from before 2021 do not name their model, and only BPE has merges.
  require_kind(
      value_in<std::string>(part("model"), "type", part("model").contains("merges") ? "BPE" : ""),
      "WordPiece");
  require_kind(value_in<std::string>(part("normalizer"), "type", ""), "BertNormalizer");
  require_kind(value_in<std::string>(part("pre_tokenizer"), "type", ""), "BertPreTokenizer");
  if (whole.empty())
    require_kind(value_in<std::string>(settings, "tokenizer_class", ""), "BertTokenizer");
  require_value(part("model"), "continuing_subword_prefix", "##");
  require_value(part("normalizer"), "clean_text", true);
  require_value(settings, "do_basic_tokenize", true);
  for (const Json& added : value_in(settings, "added_tokens_decoder", Json::object()))
    refuse_added_token(added.at("content"));

  const auto flag = [&](const char* key, const char* in_normalizer, bool otherwise) {
    return value_in(settings, key, value_in(part("normalizer"), in_normalizer, otherwise));
  };
  const bool lowercase = flag("do_lower_case", "lowercase", true);
  const TextCleaning cleaning{lowercase, flag("strip_accents", "strip_accents", lowercase),
                              flag("tokenize_chinese_chars", "handle_chinese_chars", true)};
  if (whole.empty() && !files.contains("vocab.txt"))
    throw InputError("it has no vocab.txt and no tokenizer.json");
  return std::make_shared<WordPiece>(
      whole.empty() ? vocabulary_in_lines(files.at("vocab.txt")) : vocabulary_in(whole), cleaning);
}

}  // namespace

TextModelFiles read_text_model_files(const std::filesystem::path& folder) {
  TextModelFiles files;
  for (const char* name : kTextModelFiles) {
    if (std::error_code ignored; std::filesystem::is_regular_file(folder / name, ignored))
      files[name] = read_file(folder / name);
  }
  return files;
}

TextModel::TextModel(const TextModelFiles& files, const std::string& shown) {
  const auto unusable = [&](const char* reason) {
    return InputError(fmt::format("cannot use the text model of {}: {}", shown, reason),
                      "choose a BERT or a DistilBERT with its config and tokenizer, such as "
                      "google-bert/bert-base-uncased");
  };
  try {
    config = config_in(json_of(files, "config.json"));
    tokenizer = tokenizer_in(files);
  } catch (const Json::exception& error) {
    throw unusable(error.what());
  } catch (const InputError& error) {
    throw unusable(error.what());
  }
  if (std::ssize(tokenizer->vocabulary()) > config.vocabulary)
    throw unusable("its tokenizer has more tokens than the model");
}

TextModelFiles TextModel::files(const std::vector<std::string>& outputs,
                                const std::string& problem_type) const {
  const std::string family = config.is_distilled ? "DistilBert" : "Bert";
  Json model{{"model_type", ascii_lower(family)},
             {"architectures", {family + "ForSequenceClassification"}}};
  for_each_key(config, [&](const auto& member, const char* key) { model[key] = member; });
  if (!problem_type.empty()) model["problem_type"] = problem_type;
  for (size_t id = 0; id < outputs.size(); ++id) {
    model["id2label"][std::to_string(id)] = escape_non_utf8(outputs[id]);
    model["label2id"][escape_non_utf8(outputs[id])] = id;
  }
  const TextCleaning& cleaning = tokenizer->cleaning();
  const Json settings{{"tokenizer_class", family + "Tokenizer"},
                      {"do_lower_case", cleaning.lowercase},
                      {"strip_accents", cleaning.strip_accents},
                      {"tokenize_chinese_chars", cleaning.split_chinese},
                      {"model_max_length", config.positions}};
  return {{"config.json", model.dump(2) + '\n'},
          {"tokenizer_config.json", settings.dump(2) + '\n'},
          {"vocab.txt", join(tokenizer->vocabulary(), "\n") + '\n'}};
}

std::string TextModel::fingerprint() const {
  const TextCleaning& cleaning = tokenizer->cleaning();
  std::string facts = fmt::format("{} {} {} {}", config.is_distilled, cleaning.lowercase,
                                  cleaning.strip_accents, cleaning.split_chinese);
  for_each_key(config, [&](const auto& member, const char* /*key*/) {
    facts += fmt::format(" {}", member);
  });
  return fmt::format("{:016x}", hash_bytes(join(tokenizer->vocabulary(), "\n"), hash_bytes(facts)));
}

}  // namespace ferry
