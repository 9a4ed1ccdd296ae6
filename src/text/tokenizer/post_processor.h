#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::text {

// The "post_processor" of tokenizer.json: the special tokens round one text or a pair, and the token type ids.
class PostProcessor {
 public:
  explicit PostProcessor(const nlohmann::json& settings);

  // Puts the special tokens round the tokens of one text, in place.
  void add_special_tokens(Tokens& tokens) const;

  TokenizedInput frame(std::span<const Token> text, std::optional<std::size_t> max_tokens) const;
  TokenizedInput frame(std::span<const Token> first, std::span<const Token> second,
                       std::optional<std::size_t> max_tokens) const;

 private:
  struct Slot {
    enum class Holds { special_token, first_text, second_text };

    Holds holds;
    Token token = 0;
    int type_id = 0;
  };
  using Template = std::vector<Slot>;

  static Template read_template(const nlohmann::json& step, const nlohmann::json& pieces);
  static TokenizedInput fill(const Template& slots, std::span<const Token> first, std::span<const Token> second,
                             std::optional<std::size_t> max_tokens);
  void add_step(Template single, Template pair);

  Template single_;
  std::optional<Template> pair_;  // empty if the file gives no usable one
  bool has_step_ = false;
};

}  // namespace quire::text
