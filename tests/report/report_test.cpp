#include <atomic>
#include <cmath>
#include <future>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/report/html.h>
#include <ferry/report/json.h>
#include <ferry/report/prediction_table.h>
#include <ferry/report/reporter.h>
#include <ferry/report/sections.h>

#include "support/test.h"

namespace ferry::report {
namespace {
namespace fs = std::filesystem;

// Sample 1 is unreadable. Reads wait for `gate`, if there is one.
struct Squares : Dataset {
  size_t size() const override { return 100; }
  int64_t label(size_t /*index*/) const override { return 0; }
  std::string name(size_t index) const override { return "<i>" + std::to_string(index) + ".png"; }
  void read(size_t index, Record& record) const override {
    ++reads;
    if (gate.valid()) gate.wait();
    if (index == 1) throw InputError("it is damaged");
    record = {std::vector<uint8_t>(600 * 3, 9), RawShape{3, 600, 1}};
  }

  mutable std::atomic<int> reads = 0;
  std::shared_future<void> gate;
};

struct Run {
  Run() { folder.write("metrics.jsonl", ""); }
  std::string page() const { return read_file(folder / "report.html"); }

  test::TempDir folder;
  Directory directory{folder.path()};
  Summary summary{.classes = {"<script>", "a\"b&"}};
  std::shared_ptr<Squares> val = std::make_shared<Squares>();
  Validation validation{val, {}, {{"val_accuracy", Better::higher, true, "accuracy"}}};
  Confusion confusion{{{0, 0}, 1}, {{0, 1}, 1}, {{1, 0}, 1}};
  Examine examine = [this] {
    Findings findings = confusion_findings(confusion, summary.classes, false);
    findings.sections.push_back(worst_section("", {{2, {{"<u>", "<u>"}}}, {1}, {0}}));
    return findings;
  };
};

Metrics epoch(double number) {
  return {{"epoch", number}, {"train_loss", 1 / number}, {"val_accuracy", 0.5}, {"seconds", 1}};
}

size_t count_of(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_CASE("a confusion matrix gives each class's recall, precision and IoU") {
  const Table table =
      confusion_findings({{{0, 0}, 1}, {{0, 1}, 2}, {{1, 0}, 1}}, {"a", "b", "c"}, true).table;
  CHECK(table.total == 4);
  CHECK(table.rows[0].values == std::vector{1.0 / 3, 0.5, 0.25});
  CHECK(std::isnan(table.rows[2].values[0]));
}

TEST_CASE("names stay text in the page") {
  Run run;
  Reporter reporter(run.directory, run.summary, run.validation);
  reporter.add_epoch(epoch(1), run.examine);
  reporter.finish(run.summary, "<u>slow");
  const std::string page = run.page();
  for (const char* markup : {"<script", "<i>", "<u>", "a\"b"}) CHECK(count_of(page, markup) == 0);
  CHECK_CONTAINS(page, "&#60;script&#62;");
  CHECK_CONTAINS(page, "&#60;i&#62;1.png");
  CHECK(count_of(page, "<img") == 2);
  CHECK(count_of(page, "refresh") == 0);
}

TEST_CASE("the page follows a run that a slow report never holds up") {
  Run run;
  std::promise<void> open;
  run.val->gate = open.get_future().share();
  Reporter reporter(run.directory, run.summary, run.validation);
  reporter.add_epoch(epoch(1), run.examine);
  CHECK(test::comes_true([&] { return run.val->reads > 0; }));
  for (int number = 2; number <= 1000; ++number) reporter.add_epoch(epoch(number), run.examine);
  open.set_value();
  CHECK(test::comes_true([&] { return count_of(run.page(), "id=\"worst\"") == 1; }));
  CHECK_CONTAINS(run.page(), "refresh");
  reporter.finish(run.summary, "");
  CHECK_CONTAINS(run.page(), "After epoch 1000:");
  CHECK(run.val->reads == 3);
}

TEST_CASE("a resumed run's page holds what its history does") {
  Run run;
  {
    Reporter reporter(run.directory, run.summary, run.validation);
    for (const int number : {1, 2}) reporter.add_epoch(epoch(number), run.examine);
  }
  CHECK_CONTAINS(run.page(), "stopped early");

  const size_t kept = GENERATE(1, 2);
  std::string history;
  for (size_t number = 1; number <= kept; ++number) history += metrics_json(epoch(number)) + '\n';
  run.folder.write("metrics.jsonl", history);
  Reporter(run.directory, run.summary, run.validation).finish(run.summary, "");
  CHECK(count_of(run.page(), "<circle") == 2 * kept);
  // Findings from beyond the checkpoint are of weights that were lost.
  CHECK(count_of(run.page(), "id=\"worst\"") == (kept == 2 ? 1 : 0));
}

TEST_CASE("the page copes with many classes, no validation and figures that are not finite") {
  Run run;
  run.summary.classes.resize(1000, "other");
  Reporter many(run.directory, run.summary, run.validation);
  for (int64_t label = 3; label < 100; ++label) run.confusion[{label, 999 - label}] = 1;
  many.add_epoch(epoch(1), run.examine);
  many.finish(run.summary, "");
  CHECK_CONTAINS(run.page(), "20 most confused of 1,000 classes");

  Reporter diverged(run.directory, run.summary, {});
  for (const double loss : {0.0, 1e308, 1.0 * NAN, 1.0 * INFINITY}) {
    diverged.add_epoch({{"train_loss", loss}, {"lr", 0}, {"seconds", loss > 1 ? 1 : loss}}, {});
  }
  diverged.finish(run.summary, "");
  CHECK_CONTAINS(run.page(), "Learning rate");
  for (const char* part : {"nan ", "nan\"", "inf", "id=\"confusion\""}) {
    CHECK(count_of(run.page(), part) == 0);
  }
}

TEST_CASE("a report that cannot be written lets training go on, and is a failure at its end") {
  Run run;
  fs::create_directories(run.folder / "report.html/in the way");
  Reporter reporter(run.directory, run.summary, run.validation);
  reporter.add_epoch(epoch(1), run.examine);
  CHECK_THROWS_AS(reporter.finish(run.summary, ""), Error);
}

TEST_CASE("saved findings that have changed are not shown") {
  std::string json = findings_json({3, "<td>777</td>"});
  CHECK(parse_findings(json).html == "<td>777</td>");
  CHECK(parse_findings(json.replace(json.find(">777"), 2, ">1")).epoch == 0);
}

TEST_CASE("pictures are embedded in base64") {
  CHECK(png_address("foob") == "data:image/png;base64,Zm9vYg==");
  CHECK(png_address("\xFF\xFE") == "data:image/png;base64,//4=");
}

TEST_CASE("predictions are a CSV file in which no name is a formula") {
  const test::TempDir folder;
  const fs::path file = folder / "new/predictions.csv";
  {
    PredictionTable table(file, {"prediction", "probability", "p_=1+1", "p_a,\"b\""});
    table.add("@x.png", {PredictionTable::text("=1+1"), PredictionTable::fraction(0.75),
                         PredictionTable::number(0.75), PredictionTable::number(2.5e-9)});
    table.add_failure(" -y.png", "damaged");
    table.publish();
  }
  PredictionTable(file, {"never published"}).add("z.png", {"1"});
  CHECK(read_file(file) ==
        "\xEF\xBB\xBF"
        "file,prediction,probability,\"p_=1+1\",\"p_a,\"\"b\"\"\",error\r\n"
        "\"'@x.png\",\"'=1+1\",0.750000,0.75,2.5e-09,\r\n"
        "\"' -y.png\",,,,,\"damaged\"\r\n");
  CHECK(PredictionTable::is_one(file));
  CHECK(std::distance(fs::directory_iterator(folder / "new"), {}) == 1);
}

}  // namespace
}  // namespace ferry::report
