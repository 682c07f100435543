#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/data/layouts/label_list.h>

#include "target.h"

namespace ferry::fuzz {
using namespace std::string_literals;

std::vector<std::string> seeds() {
  return {"file,label,split\na/1.jpg,cat,train\n\"b,\"\"2.png\",3.0,val\n",
          "sep=;\r\nPhotos\r\n;id;breed;is_valid\r\n0;..\\x;猫;true\r\nTotal\r\n",
          "file,cat,dog\na.jpg,1,0\nb.jpg,,1\n",
          "file;kg\na.jpg;1.234,5\nb.jpg;-0,25\n",
          "file,tags\na.jpg,\"['x', 'y z']\"\nb.jpg,x|y\n",
          "a b.jpg 1\n# note\nc.jpg 2",
          "sentence1\tsentence2\tlabel\n\"a b\tc d\t1\ne \"f\"\tg\t0\n",
          "{\"text\": \"a\\nb\", \"label\": [\"x\", 2]}\n{\"label\": true, \"text\": \"c\"}\n",
          "\xFF\xFE"
          "a\0.\0p\0n\0g\0\t\0x\0"s,
          "\xC3\xA8.jpg|\xB9\xB7\n"};
}

void check_texts(std::string_view input, const char* file) {
  try {
    SourceOptions options;
    options.text = true;
    for (const auto& row : detail::parse_label_list(input, file, options).rows) {
      require(!row.label.empty(), "a text has a label");
      require(std::ranges::count(row.path, '\0') <= 1, "a sample has at most two texts");
    }
    detail::parse_unlabelled_texts(input, file, options);
  } catch (const InputError&) {
    return;
  }
}

void check(std::string_view input) {
  for (const char* file : {"input.csv", "input.tsv", "input.jsonl"}) check_texts(input, file);
  for (const TargetKind target : {TargetKind::tags, TargetKind::numbers}) {
    try {
      const detail::LabelList list = detail::parse_label_list(input, "input", {.target = target});
      const size_t names = list.targets.names.size();
      require(names > 0 && list.targets.values.size() == names * list.rows.size(),
              "each row has its values");
    } catch (const InputError&) {
      continue;
    }
  }
  if (input.starts_with("file,cat,dog") || input.starts_with("sentence1") || input.starts_with('{'))
    return;
  const detail::LabelList list = detail::parse_label_list(input, "input", {});
  require(!list.rows.empty(), "a list has rows");
  uint32_t line = 0;
  for (const detail::LabelList::Row& row : list.rows) {
    require(!row.path.empty() && !row.label.empty(), "a row has a file and a label");
    require(row.path.find('\\') == row.path.npos, "paths have forward slashes");
    require(row.line > line, "lines are counted upwards");
    line = row.line;
  }
}

}  // namespace ferry::fuzz
