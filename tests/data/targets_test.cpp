// Tags and numbers, from lists.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include <ferry/base/random.h>
#include <ferry/base/text.h>
#include <ferry/data/folds.h>

#include "data/fixtures.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::test;

namespace {

// "NAMES: CONTENT=VALUES ...".
std::string targets_text(const Source& source, const Dataset& split) {
  std::string text = join(source.classes, ",") + ":";
  Record record;
  std::vector<float> values(split.target_size());
  for (size_t index = 0; index < split.size(); ++index) {
    split.read(index, record);
    split.read_target(index, values);
    text += fmt::format(" {}={}", std::string(record.bytes.begin(), record.bytes.end()),
                        fmt::join(values, ","));
  }
  return text;
}

struct TargetList : Sandbox {
  explicit TargetList(TargetKind target) : stated{.target = target} {
    add({"a.jpg", "b.jpg", "c.jpg"});
  }

  std::string read(const std::string& list) {
    write("data/list.csv", list);
    stated.root = data();
    stated.val_fraction = 0;
    const Source source = open_source(stated);
    return targets_text(source, *source.train);
  }
  std::string error(const std::string& list) {
    return input_error_of([&] { read(list); });
  }

  SourceOptions stated;
};

}  // namespace

TEST_CASE("tags are the same in every form of list") {
  TargetList data(TargetKind::tags);
  for (const char* list : {
           "file,cat,dog\na.jpg,1,1\nb.jpg,0,1\nc.jpg,0,0\n",
           "filename, cat, dog\r\nc.jpg, 0, 0\r\nb.jpg, 0, 1\r\na.jpg, 1, 1\r\n",
           ";image;cat;dog\n0;a.jpg;1,0;1,0\n1;b.jpg;0,0;1,0\n2;c.jpg;0,0;0,0\n",
           "id,cat,dog,note\na,TRUE,yes,fine\nb,False,Yes,dark\nc,FALSE,no,old\n",
           "file,cat,dog\na.jpg,1.000e+00,1\nb.jpg,0.000e+00,1\nc.jpg,0.000e+00,0\n",
           "file,cat,dog\na.jpg,1,1\nb.jpg,-1,1\nc.jpg,-1,-1\n",
           "file,tags\na.jpg,dog|cat\nb.jpg,dog\nc.jpg,[]\n",
           "file,tags,size\na.jpg,cat; dog,31\nb.jpg,dog,52\nc.jpg,[],7\n",
           "file,tags\na.jpg,\"cat, dog\"\nb.jpg,dog\nc.jpg,[]\n",
           "image_name,tags\na,cat dog\nb,dog\nc,[]\n",
           "file,labels\na.jpg,\"['cat', 'dog']\"\nb.jpg,['dog']\nc.jpg,[]\n",
           "a.jpg,cat\nb.jpg,dog\na.jpg,dog\nc.jpg,[]\n",
       }) {
    INFO(list);
    CHECK(data.read(list) == "cat,dog: a.jpg=1,1 b.jpg=0,1 c.jpg=0,0");
  }
}

TEST_CASE("an empty cell is unknown") {
  TargetList tags(TargetKind::tags);
  CHECK(tags.read("file,cat,dog\na.jpg,,1\nb.jpg,0,NA\nc.jpg\n") ==
        "cat,dog: a.jpg=nan,1 b.jpg=0,nan c.jpg=nan,nan");
  CHECK_CONTAINS(tags.log_of([&] {
    CHECK(tags.read("file,tags\na.jpg,x\nb.jpg,y\nc.jpg,\n") ==
          "x,y: a.jpg=1,0 b.jpg=0,1 c.jpg=nan,nan");
  }),
                 "write []");
  CHECK(TargetList(TargetKind::numbers).read("file,age\na.jpg,\nb.jpg,2\nc.jpg,#N/A\n") ==
        "age: a.jpg=nan b.jpg=2 c.jpg=nan");
}

TEST_CASE("a tag's name may hold spaces") {
  TargetList data(TargetKind::tags);
  CHECK(data.read("a.jpg,red light\na.jpg,light\nb.jpg,light\n") ==
        "light,red light: a.jpg=1,1 b.jpg=1,0");
  const std::string unclear = "file,tags\na.jpg,red light\nb.jpg,stop sign\n";
  CHECK_CONTAINS(data.error(unclear), "data.tag_separator=none if it is one");
  data.stated.tag_separator = "none";
  CHECK(data.read(unclear) == "red light,stop sign: a.jpg=1,0 b.jpg=0,1");
}

TEST_CASE("a list of tags that is wrong or unclear names the line or the setting") {
  TargetList data(TargetKind::tags);
  CHECK_CONTAINS(data.error("file,cat,dog\na.jpg,1,1\nb.jpg,O,1\nc.jpg,0,0\n"),
                 "list.csv:3: `O` in the column `cat`");
  CHECK_CONTAINS(data.error("file,cat,dog\na.jpg,1,-1\nb.jpg,0,1\n"), "both 0 and -1");
  CHECK_CONTAINS(data.error("file,cat,dog\na.jpg,1,0\na.jpg,0,1\n"),
                 "other values here than on line 2");
  CHECK_CONTAINS(data.error("file,cat,cat\na.jpg,1,0\nb.jpg,0,1\n"), "`cat` twice");
  const std::string both = "file,tags,blurred\na.jpg,x|y,1\nb.jpg,y,0\n";
  CHECK_CONTAINS(
      data.error(both),
      "'data.label_columns=[tags]'; for 0/1 columns, set 'data.label_columns=[blurred]'");
  data.stated.label_columns = {"Tags"};
  CHECK(data.read(both) == "x,y: a.jpg=1,1 b.jpg=0,1");
  data.stated.label_columns = {"colour"};
  CHECK_CONTAINS(data.error(both), "its columns are file, tags, blurred");
}

TEST_CASE("numbers are the same with any decimal mark") {
  TargetList data(TargetKind::numbers);
  for (const char* list : {
           "file,weight\na.jpg,1234.5\nb.jpg,-0.25\nc.jpg,1e3\n",
           "file;weight\r\na.jpg;1234,5\r\nb.jpg;-0,25\r\nc.jpg;1000\r\n",
           "file;weight\na.jpg;1\u00A0234,5\nb.jpg;-0,25\nc.jpg;1 000\n",
           "file;weight;note\na.jpg;1.234,5;x\nb.jpg;\u22120,25;y\nc.jpg;1.000;z\n",
           "file,weight\na.jpg,\"1,234.5\"\nb.jpg,-.25\nc.jpg,\"1,000\"\n",
           ",file,weight\n0,a.jpg,\"1234,5\"\n1,b.jpg,\"-0,25\"\n2,c.jpg,+1000\n",
       }) {
    INFO(list);
    CHECK(data.read(list) == "weight: a.jpg=1234.5 b.jpg=-0.25 c.jpg=1000");
  }
  CHECK(data.read("a.jpg,1.125\nb.jpg,2.375\n") == "column 2: a.jpg=1.125 b.jpg=2.375");
  CHECK_CONTAINS(data.error("file;kg\na.jpg;1,5\nb.jpg;2,5\nc.jpg;3.5\n"), "list.csv:4: `3.5`");
  CHECK_CONTAINS(data.error("file,kg\na.jpg,1,5\n"), "3 cells where 2");
  CHECK_CONTAINS(data.error("file,kg\na.jpg,1\nb.jpg,2 kg\n"),
                 "`2 kg` in the column `kg` is not a number");
  const std::string unclear = "file;kg\na.jpg;1,125\nb.jpg;2\n";
  CHECK_CONTAINS(data.error(unclear), "data.decimal_mark=comma");
  data.stated.decimal_mark = "comma";
  CHECK(data.read(unclear) == "kg: a.jpg=1.125 b.jpg=2");
}

TEST_CASE("among several columns of numbers, a key chooses") {
  TargetList data(TargetKind::numbers);
  const std::string list = "photo,x,y\na,1,2\nb,3,4\n";
  data.stated.file_column = "photo";
  CHECK_CONTAINS(data.error(list), "to predict them all, set 'data.label_columns=[x, y]'");
  data.stated.label_columns = {"y", "x"};
  CHECK(data.read(list) == "y,x: a.jpg=2,1 b.jpg=4,3");
}

TEST_CASE("each split's folder may have a list, whose columns are matched by name") {
  const Sandbox sandbox;
  sandbox.add({"x/train/1.jpg", "x/train/2.jpg", "x/valid/1.jpg", "x/test/1.jpg"});
  sandbox.write("data/x/train/_classes.csv", "filename, cat, dog\n1.jpg, 1, 0\n2.jpg, 0, 1\n");
  sandbox.write("data/x/valid/_classes.csv", "filename, dog, cat\n1.jpg, 1, 0\n");
  sandbox.write("data/x/test/_classes.csv", "filename, dog\n1.jpg, 0\n");
  SourceOptions options = sandbox.options();
  // Each row has one tag, so the list gives classes too.
  CHECK(open_source(options).val->label(0) == 1);
  options.target = TargetKind::tags;
  Source source = open_source(options);
  CHECK(targets_text(source, *source.val) == "cat,dog: x/valid/1.jpg=0,1");
  options.val_split = "test";
  source = open_source(options);
  CHECK(targets_text(source, *source.val) == "cat,dog: x/test/1.jpg=nan,0");
  options.layout = "list";
  CHECK_CONTAINS(input_error_of([&] { open_source(options); }), "list: there is no CSV file");
}

TEST_CASE("a stated column wins over class folders") {
  const Sandbox sandbox;
  sandbox.add({"day/1.jpg", "night/2.jpg"});
  sandbox.write("data/info.csv", "file,animal,camera\nday/1.jpg,fox,a\nnight/2.jpg,owl,a\n");
  SourceOptions options = sandbox.options();
  CHECK(open_source(options).classes == std::vector<std::string>{"day", "night"});
  options.label_columns = {"animal"};
  CHECK(open_source(options).classes == std::vector<std::string>{"fox", "owl"});
}

TEST_CASE("a rare tag is held out too, and a changed value changes the fingerprint") {
  const Sandbox sandbox;
  sandbox.add_photos(200, 4);
  const auto open = [&](int rare, uint64_t seed) {
    std::string list = "file,common,rare\n";
    for (int index = 0; index < 200; ++index) {
      list += fmt::format("c{}/{}.jpg,{},{}\n", index % 4, index, index % 2, index < rare ? 1 : 0);
    }
    sandbox.write("data/list.csv", list);
    return open_source({.root = sandbox.data(), .seed = seed, .target = TargetKind::tags});
  };
  for (uint64_t seed = 0; seed < 5; ++seed) {
    const Source source = open(10, seed);
    REQUIRE(source.val->size() == 20);
    float rare = 0;
    for (size_t index = 0; index < 20; ++index) {
      std::array<float, 2> tags{};
      source.val->read_target(index, tags);
      rare += tags[1];
    }
    CHECK(rare == 1);
  }
  CHECK(open(10, 0).fingerprint != open(11, 0).fingerprint);
}

TEST_CASE("a registered dataset keeps the split of the first release") {
  const size_t samples = GENERATE(2, 9, 15, 1000);
  const double fraction = GENERATE(0.001, 0.1, 0.25, 0.99);
  std::vector<int64_t> expected(samples);
  std::iota(expected.begin(), expected.end(), 0);
  KeyedRandom{7}.shuffle(std::span(expected));
  expected.resize(std::clamp<size_t>(std::llround(samples * fraction), 1, samples - 1));
  std::ranges::sort(expected);
  CHECK(hold_out(ranked_at_random(std::vector<uint32_t>(samples), 7), fraction).val == expected);
}
