#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// Python's values, as far as chat templates use them.
namespace quire::text::jinja {

// The work that one rendering may still do. Whatever loops or allocates is charged, so this bounds time and memory.
class Budget {
 public:
  static constexpr std::size_t kSteps = 10'000'000;
  static constexpr std::size_t kBytesPerStep = 32;
  static constexpr std::size_t kMaxTextBytes = std::size_t{32} << 20;

  void spend(std::size_t steps);
  void spend_bytes(std::size_t bytes) { spend(1 + bytes / kBytesPerStep); }
  void append(std::string& text, std::string_view more);

 private:
  std::size_t left_ = kSteps;
};

class Value;
struct Statement;
using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // in order of insertion
// The only mutable value. The renderer owns it, so that one which holds itself does not leak.
using Namespace = std::map<std::string, Value, std::less<>>;

struct Undefined {
  std::shared_ptr<const std::string> name;  // may be null
};
struct None {};

struct Loop {
  std::shared_ptr<const List> items;
  std::int64_t index;
};

// A macro, a global function, or a method with its object.
struct Function {
  std::string_view name;  // of static storage
  std::shared_ptr<const Value> self;
  const Statement* macro = nullptr;
};

// Immutable and cheap to copy.
class Value {
 public:
  Value();
  Value(Undefined undefined);
  Value(None none);
  Value(bool truth);
  Value(std::int64_t integer);
  Value(double real);
  Value(std::string text);
  Value(std::shared_ptr<const std::string> text);
  Value(const char*) = delete;  // would become a bool
  Value(List items, bool is_tuple = false);
  Value(Dict entries);
  Value(Namespace* space);
  Value(Loop loop);
  Value(Function function);
  // Out of line, because the variant's inlined copies would triple the time to compile this folder.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value from_json(const nlohmann::ordered_json& json);
  static Value undefined(std::string_view name);

  // Each is null, or empty, for a value of another type.
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&data_);
  }
  const std::string* string() const { return shared<std::string>(); }
  const List* list() const { return shared<List>(); }
  const Dict* dict() const { return shared<Dict>(); }
  std::optional<std::int64_t> integer() const;  // a bool counts, as in Python
  std::optional<double> number() const;

  bool is_undefined() const { return as<Undefined>() != nullptr; }
  bool is_none() const { return as<None>() != nullptr; }
  bool is_tuple() const { return is_tuple_; }
  bool truthy() const;
  std::string_view type_name() const;

  // These throw for a value of another type.
  void require_defined() const;
  const std::string& require_string() const;
  std::int64_t require_integer() const;
  const Dict& require_dict() const;

 private:
  template <typename T>
  const T* shared() const {
    const auto* pointer = as<std::shared_ptr<const T>>();
    return pointer == nullptr ? nullptr : pointer->get();
  }
  void contain(const Value& part);
  [[noreturn]] void refuse(std::string_view expected) const;

  std::variant<Undefined, None, bool, std::int64_t, double, std::shared_ptr<const std::string>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>, Namespace*, std::shared_ptr<const Loop>,
               std::shared_ptr<const Function>>
      data_;
  std::int16_t depth_ = 0;  // bounded, because printing, comparing and destroying recurse
  bool is_tuple_ = false;
};

struct Arguments {
  List positional;
  std::vector<std::pair<std::string_view, Value>> named;

  const Value* find(std::size_t position, std::string_view name) const;
  Value get(std::size_t position, std::string_view name, const Value& absent = None{}) const;
  const Value& require(std::size_t position, std::string_view name) const;
};

// Python's str().
std::string to_text(const Value& value, Budget& budget);

struct JsonStyle {
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
  bool ensure_ascii = false;
};

// Python's json.dumps().
std::string to_json_text(const Value& value, const JsonStyle& style, Budget& budget);

}  // namespace quire::text::jinja
