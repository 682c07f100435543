// What a pass over labelled samples shows about a model, in a form that suits every task.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace ferry::report {

// A row for each class, tag or target.
struct Table {
  struct Column {
    std::string name;
    bool is_fraction = true;
  };
  struct Row {
    std::string name;
    int64_t count = 0;
    std::vector<double> values;
  };

  std::string subject = "class";
  // What is counted: "pixels", or the samples, which are "images" or "texts".
  std::string unit = "images";
  int64_t total = 0;
  std::vector<Column> columns;
  std::vector<Row> rows;
};

// Counts by true class and predicted class. Cells that would be 0 are absent.
using Confusion = std::map<std::pair<int64_t, int64_t>, int64_t>;

struct Example {
  struct Caption {
    std::string text;
    std::string value;
    // Otherwise it is about the label.
    bool is_prediction = false;
  };

  // Its index in the dataset.
  uint32_t sample = 0;
  std::vector<Caption> captions;
  // PNG files. Without any, the report shows the sample itself.
  std::vector<std::string> pictures;
};

// A part of report.html.
struct Section {
  std::string id;
  std::string title;
  std::string text;
  std::string html;
  std::vector<Example> examples;
};

// The confidence intervals of some figures, by their names.
struct Intervals {
  std::map<std::string, std::pair<double, double>> ranges;
  // They take these to be independent: "samples" or "groups".
  std::string unit;
  int64_t count = 0;
};

struct Findings {
  Table table;
  Confusion confusion;
  std::vector<Section> sections;
};

}  // namespace ferry::report
