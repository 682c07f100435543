#include <ferry/config/write.h>

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include <ferry/base/escape.h>
#include <ferry/base/text.h>
#include <ferry/config/keys.h>
#include <ferry/config/values.h>

namespace ferry {
namespace {

// Quoted unless every YAML reader would take it for text.
std::string yaml_text(const std::string& text, bool in_list) {
  const auto is_plain = [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) || letter == '_' || letter == '/' ||
           letter == '.';
  };
  const std::vector<std::string> keywords{"null", "true", "false", "yes", "no", "on", "off"};
  if (!text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/') &&
      std::all_of(text.begin(), text.end(), is_plain) &&
      std::count(keywords.begin(), keywords.end(), ascii_lower(text)) == 0) {
    return text;
  }
  YAML::Emitter out;
  out << YAML::DoubleQuoted << text;
  const bool reads_back = !may_be_mistyped_path(text, in_list) && escape_non_utf8(text) == text &&
                          YAML::Load(out.c_str()).Scalar() == text;
  if (reads_back) return out.c_str();
  const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
  return fmt::format("!!binary \"{}\"", YAML::EncodeBase64(bytes, text.size()));
}

// The shortest text that reads back the same. YAML 1.1 wants a point before an exponent.
std::string yaml_number(double number) {
  std::string text = fmt::format("{}", number);
  const size_t exponent = text.find('e');
  if (exponent != text.npos && text.find('.') == text.npos) text.insert(exponent, ".0");
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

class Writer final : public Keys {
 public:
  std::string yaml;
  std::map<std::string, std::string> flat;
  KeyTraits traits;

  std::vector<KeyHelp> help;

  Keys& about(const std::string& meaning) override {
    meaning_ = meaning;
    return *this;
  }

  Keys& with(unsigned more) override {
    next_traits_ |= more;
    return *this;
  }

  void add(const std::string& key, bool& value) override { put(key, value ? "true" : "false"); }
  void add(const std::string& key, int64_t& value, Range) override {
    put(key, std::to_string(value));
  }
  void add(const std::string& key, double& value, Range) override { put(key, yaml_number(value)); }
  void add(const std::string& key, std::string& value) override {
    put(key, yaml_text(value, false));
  }
  void add(const std::string& key, std::vector<double>& values, Range) override {
    put_list(key, values, yaml_number);
  }
  void add(const std::string& key, std::vector<std::string>& values) override {
    put_list(key, values, [](const std::string& text) { return yaml_text(text, true); });
  }
  void choose(const std::string& key, std::string& value,
              const std::vector<std::string>& choices) override {
    add(key, value);
    help.back().choices = choices;
  }

  void section(const std::string& key, const std::function<void(Keys&)>& declare) override {
    yaml += indent() + key + ":\n";
    const std::string outer = std::exchange(prefix_, prefix_ + key + ".");
    const unsigned outer_traits = std::exchange(section_traits_, next_traits_);
    declare(*this);
    next_traits_ = section_traits_ = outer_traits;
    prefix_ = outer;
  }

  void reject(const std::string&, const std::string&, const std::string&) override {}

 protected:
  bool is_auto(const std::string& key, bool empty) override {
    if (empty) put(key, "auto");
    return empty;
  }

 private:
  std::string indent() const {
    return std::string(2 * std::count(prefix_.begin(), prefix_.end(), '.'), ' ');
  }

  void put(const std::string& key, const std::string& text) {
    yaml += indent() + key + ": " + text + "\n";
    flat[prefix_ + key] = text;
    help.push_back({prefix_ + key, text, std::exchange(meaning_, {})});
    traits.by_key[prefix_ + key] = std::exchange(next_traits_, section_traits_);
  }

  template <class T, class Spell>
  void put_list(const std::string& key, const std::vector<T>& values, Spell spell) {
    std::vector<std::string> items(values.size());
    std::transform(values.begin(), values.end(), items.begin(), spell);
    put(key, fmt::format("[{}]", join(items)));
  }

  std::string prefix_;
  std::string meaning_;
  unsigned section_traits_ = 0;
  unsigned next_traits_ = 0;
};

}  // namespace

std::string write_yaml(const DeclareKeys& declare) {
  Writer writer;
  declare(writer);
  return writer.yaml;
}

std::map<std::string, std::string> write_flat(const DeclareKeys& declare) {
  Writer writer;
  declare(writer);
  return writer.flat;
}

std::vector<KeyHelp> help_of(const DeclareKeys& declare) {
  Writer writer;
  declare(writer);
  return writer.help;
}

KeyTraits traits_of(const DeclareKeys& declare) {
  Writer writer;
  declare(writer);
  return writer.traits;
}

}  // namespace ferry
