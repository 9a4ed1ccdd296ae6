#include <utf8proc.h>

#include <algorithm>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"
#include "text/utf8.h"

namespace quire::text::jinja {
namespace {

std::string float_text(double real) {
  std::string text = fmt::format("{}", real);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

// Writes a value as Python source or, given a style, as JSON.
class Printer {
 public:
  Printer(const JsonStyle* json, Budget& budget) : json_(json), budget_(budget) {}

  std::string print(const Value& value) && {
    write(value, 0);
    return std::move(out_);
  }

 private:
  void put(std::string_view text) { budget_.append(out_, text); }

  void write(const Value& value, int depth) {
    if (const auto* text = value.string()) return write_string(*text);
    if (const auto* items = value.list()) return write_list(*items, value.is_tuple() && json_ == nullptr, depth);
    if (const auto* entries = value.dict()) return write_dict(*entries, depth);
    if (const auto* whole = value.as<std::int64_t>()) return put(std::to_string(*whole));
    if (const auto* real = value.as<double>()) return put(float_text(*real));
    if (const auto* truth = value.as<bool>()) {
      return put(json_ != nullptr ? (*truth ? "true" : "false") : (*truth ? "True" : "False"));
    }
    if (value.is_none()) return put(json_ != nullptr ? "null" : "None");
    if (json_ != nullptr) reject("a value of type {} cannot be written as JSON", value.type_name());
    put(value.is_undefined() ? "Undefined" : fmt::format("<{}>", value.type_name()));
  }

  void write_string(std::string_view text) {
    const bool double_quotes =
        json_ != nullptr || (text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos);
    const char quote = double_quotes ? '"' : '\'';
    budget_.spend(text.size() / 8);
    std::string quoted(1, quote);
    while (!text.empty()) {
      const auto [code, size] = first_character(text);
      if (code == '\\' || code == static_cast<char32_t>(quote)) quoted += '\\';
      if (!escape(code, quoted)) quoted += text.substr(0, size);
      text.remove_prefix(size);
    }
    put(quoted += quote);
  }

  bool escape(char32_t character, std::string& out) const {
    const std::uint32_t code = character;
    if (code >= ' ' && code < 0x7F) return false;
    const std::size_t named = std::u32string_view(json_ != nullptr ? U"\n\r\t\b\f" : U"\n\r\t").find(character);
    if (named != std::u32string_view::npos) {
      out.append({'\\', "nrtbf"[named]});
    } else if (json_ == nullptr) {
      if (is_printable(character)) return false;
      out += code < 0x100     ? fmt::format("\\x{:02x}", code)
             : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                              : fmt::format("\\U{:08x}", code);
    } else {
      if (code >= ' ' && !json_->ensure_ascii) return false;
      out += code < 0x10000 ? fmt::format("\\u{:04x}", code)
                            : fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    }
    return true;
  }

  void break_line(int depth) {
    if (json_ == nullptr || !json_->indent) return;
    const std::string& indent = *json_->indent;
    put("\n");
    for (int level = 0; level < depth; ++level) put(indent);
  }

  void start_item(std::size_t index, int depth) {
    if (index > 0) put(json_ != nullptr ? std::string_view(json_->item_separator) : ", ");
    break_line(depth + 1);
  }

  void write_list(const List& items, bool as_tuple, int depth) {
    put(as_tuple ? "(" : "[");
    for (std::size_t i = 0; i < items.size(); ++i) {
      start_item(i, depth);
      write(items[i], depth + 1);
    }
    if (!items.empty()) break_line(depth);
    put(!as_tuple ? "]" : items.size() == 1 ? ",)" : ")");
  }

  void write_dict(Dict entries, int depth) {
    if (json_ != nullptr && json_->sort_keys) {
      std::ranges::stable_sort(entries, [&](auto& a, auto& b) { return less(a.first, b.first, budget_); });
    }
    put("{");
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const auto& [key, value] = entries[i];
      start_item(i, depth);
      if (json_ != nullptr && key.string() == nullptr) {
        write_string(Printer(json_, budget_).print(key));
      } else {
        write(key, depth + 1);
      }
      put(json_ != nullptr ? std::string_view(json_->key_separator) : ": ");
      write(value, depth + 1);
    }
    if (!entries.empty()) break_line(depth);
    put("}");
  }

  const JsonStyle* json_;
  Budget& budget_;
  std::string out_;
};

}  // namespace

std::string to_text(const Value& value, Budget& budget) {
  if (value.is_undefined()) return {};
  if (value.string() == nullptr) return Printer(nullptr, budget).print(value);
  budget.spend_bytes(value.string()->size());
  return *value.string();
}

std::string to_json_text(const Value& value, const JsonStyle& style, Budget& budget) {
  return Printer(&style, budget).print(value);
}

}  // namespace quire::text::jinja
