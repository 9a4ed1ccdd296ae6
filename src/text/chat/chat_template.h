#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "text/jinja/template.h"

namespace quire::text {

// A model's chat template, or the plain one if it has none, with the special tokens that templates refer to.
class ChatTemplate {
 public:
  // A template that does not parse fails only when it is rendered: the model still completes plain text.
  explicit ChatTemplate(const std::filesystem::path& folder);
  // Either source may be empty. `special_tokens` is by name, as for special_token(), and `origin` is for messages.
  ChatTemplate(std::string source, std::string source_for_tools, std::map<std::string, std::string> special_tokens,
               const std::string& origin);

  // `variables` has "messages" and "add_generation_prompt", and perhaps "tools" and others.
  std::string render(nlohmann::ordered_json variables) const;

  bool is_plain() const { return is_plain_; }
  // What ends a turn that no token ends.
  std::vector<std::string> stop_strings() const;
  // Whether tools show in the prompt.
  bool has_tools() const { return has_tools_; }
  // False for a template that makes its prompt from other variables alone.
  bool reads_messages() const { return is_plain_ || default_.text.find("messages") != std::string::npos; }
  // Whether the source of the template for tools holds this text.
  bool mentions(std::string_view text) const;
  // By name, such as "eos_token". Empty if there is none.
  std::string special_token(const std::string& name) const;

 private:
  struct Source {
    explicit Source(std::string source = {});

    std::string text;
    std::optional<jinja::Template> parsed;
    std::string problem;  // if it is not parsed
  };

  void adopt(std::string source, std::string source_for_tools, const std::string& origin);
  bool shows_tools() const;

  std::map<std::string, std::string> special_tokens_;
  Source default_;
  Source for_tools_;
  bool is_plain_ = false;
  bool has_tools_ = false;
};

}  // namespace quire::text
