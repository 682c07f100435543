#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <ferry/graph/detail/trace.h>

namespace ferry::detail {

// Says, as a phrase that follows the operator's name, which use of it has no counterpart.
struct Untranslatable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Gives the rule for one call its arguments, and collects the nodes that the rules add.
// Each method that returns a string returns the name of an ONNX value.
class GraphBuilder {
 public:
  using Rule = std::string (*)(GraphBuilder&);
  using Integers = std::vector<int64_t>;

  explicit GraphBuilder(const Trace& trace);
  void apply(Rule rule, const Call& call);
  // Without whatever the output does not depend on.
  onnx::Graph finish(const Operand& output, const std::string& output_name);

  bool has(size_t argument) const;
  template <class T>
  bool is(size_t argument) const {
    return has(argument) && std::holds_alternative<T>(call_->arguments[argument]);
  }
  template <class T>
  const T& get(size_t argument) const {
    if (!is<T>(argument)) throw Untranslatable("with these arguments");
    return std::get<T>(call_->arguments[argument]);
  }
  const Operand& self() const { return get<Operand>(0); }
  const Operand& result() const { return call_->result; }
  float number(size_t argument) const;
  bool flag(size_t argument) const { return get<int64_t>(argument) != 0; }
  // For height and width, from one value or two.
  Integers pair(size_t argument) const;

  // A tensor or a number.
  std::string input(size_t argument);
  std::string value_of(const Operand& operand) const;
  std::string constant(const Integers& integers);
  std::string constant(float number);
  std::string add(const std::string& type, std::vector<std::string> inputs,
                  onnx::Attributes attributes = {});
  // Of the graph's input.
  int64_t batch_size() const { return batch_size_; }
  // Null for the input and for constants.
  const onnx::Node* maker_of(const std::string& value) const;

 private:
  std::string keep(const char* dtype, Integers shape, std::string_view bytes);

  onnx::Graph graph_;
  int64_t batch_size_;
  const Call* call_ = nullptr;
  // By the operands' names, where they differ.
  std::map<std::string, std::string> values_;
};

}  // namespace ferry::detail
