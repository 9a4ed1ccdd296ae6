#include "runtime/embedding/input_format.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "text/tokenizer/character_rules.h"

namespace quire::runtime {

InputFormat::InputFormat(text::Tokenizer tokenizer, models::SentenceModules modules, int vocabulary, int token_types)
    : tokenizer_(std::move(tokenizer)),
      modules_(std::move(modules)),
      vocabulary_(vocabulary),
      token_types_(modules_.uses_token_types ? token_types : 1) {
  for (Token token = 0; modules_.lower_case && token < tokenizer_.size(); ++token) {
    if (!tokenizer_.is_special(token)) continue;
    std::string spelling = tokenizer_.decode({&token, 1}, /*keep_special=*/true);
    if (spelling != text::lowercased(spelling)) cased_specials_.push_back(std::move(spelling));
  }
  // Several words, so that their tokens cannot be mistaken for the special ones.
  constexpr const char* kProbe = "a b c d";
  const text::TokenizedInput framed = tokenizer_.encode_single(kProbe);
  const Tokens bare = bare_tokens(kProbe);
  const auto text = std::search(framed.tokens.begin(), framed.tokens.end(), bare.begin(), bare.end());
  if (bare.empty() || text == framed.tokens.end()) reject("the tokenizer makes no usable tokens of \"{}\"", kProbe);
  opening_.assign(framed.tokens.begin(), text);
  closing_.assign(text + std::ssize(bare), framed.tokens.end());
  check_in_vocabulary(framed.tokens);
  if (token_types_ > 1 && std::ranges::count(framed.type_ids, 0) != std::ssize(framed.type_ids))
    reject("a tokenizer that gives a single text another token type than 0 is not supported");
}

InputFormat InputFormat::without_special_tokens() const {
  InputFormat bare = *this;
  bare.opening_.clear();
  bare.closing_.clear();
  return bare;
}

// The tokenizer finds special tokens before it changes any text, so those keep their case.
std::string InputFormat::in_model_case(std::string text) const {
  if (!modules_.lower_case) return text;
  std::string lowered;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    const auto special =
        std::ranges::find_if(cased_specials_, [rest](const auto& one) { return rest.starts_with(one); });
    if (at < done || special == cased_specials_.end()) continue;
    lowered += text::lowercased(std::string_view(text).substr(done, at - done));
    lowered += *special;
    done = at + special->size();
  }
  lowered += text::lowercased(std::string_view(text).substr(done));
  return lowered;
}

Tokens InputFormat::bare_tokens(std::string text) const {
  return tokenizer_.encode(in_model_case(std::move(text)), {.add_special = false});
}

// A tokenizer may have a few tokens more than its model.
void InputFormat::check_in_vocabulary(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token >= vocabulary_)
      reject("the tokenizer gives the token {}, and the model has only {} tokens", token, vocabulary_);
  }
}

// The two are tokenized as one text, since a token may span the join.
FittedInput InputFormat::fit_text(std::string_view prompt, std::string_view text, LengthRule rule) const {
  const Tokens whole = bare_tokens(std::string(prompt).append(text));
  check_in_vocabulary(whole);
  if (prompt.empty()) return fit_tokens(whole, rule);
  const Tokens alone = bare_tokens(std::string(prompt));
  const std::size_t shared = std::ranges::mismatch(whole, alone).in1 - whole.begin();
  const int first_pooled = modules_.pools_prompt ? 0 : static_cast<int>(opening_.size() + alone.size());
  return fit(std::span(whole).first(shared), std::span(whole).subspan(shared), first_pooled, rule);
}

FittedInput InputFormat::fit_tokens(std::span<const Token> tokens, LengthRule rule) const {
  return fit({}, tokens, /*first_pooled=*/0, rule);
}

FittedInput InputFormat::fit(std::span<const Token> prompt, std::span<const Token> text, int first_pooled,
                             LengthRule rule) const {
  using enum LengthRule::Excess;
  const std::size_t limit = rule.limit;
  const std::size_t fixed = opening_.size() + prompt.size() + closing_.size();
  FittedInput fitted{.uncut_length = fixed + text.size()};
  if (fitted.uncut_length == 0) reject("an empty text has no tokens in this model, and so no vector");
  std::size_t windows = 1;
  if (fitted.uncut_length > limit) {
    if (rule.excess == refuse) return fitted;
    if (fixed >= limit)
      reject("an input cannot be cut to {} tokens, since its special tokens and its prompt take {}", limit, fixed);
    const std::size_t room = limit - fixed;
    if (rule.excess == drop_end) text = text.first(room);
    if (rule.excess == drop_start) text = text.last(room);
    windows = divide_up(text.size(), room);
  }
  // Windows are of even length, since a last one of a few tokens would say little.
  for (std::size_t window = 0; window < windows; ++window) {
    const std::size_t start = window * text.size() / windows;
    const std::span<const Token> part = text.subspan(start, (window + 1) * text.size() / windows - start);
    EncoderInput& input = fitted.windows.emplace_back();
    input.tokens.reserve(fixed + part.size());
    for (const std::span<const Token> run : {std::span(opening_), prompt, part, std::span(closing_)})
      input.tokens.insert(input.tokens.end(), run.begin(), run.end());
    input.first_pooled = std::min(first_pooled, static_cast<int>(input.tokens.size()) - 1);
  }
  return fitted;
}

Tokens InputFormat::query_tokens(std::string_view query) const {
  return bare_tokens(std::string(modules_.default_prompt).append(query));
}

FittedInput InputFormat::fit_pair(std::span<const Token> query, std::string_view document, LengthRule rule,
                                  std::optional<int> most_document_tokens) const {
  Tokens second = bare_tokens(std::string(document));
  if (most_document_tokens) second.resize(std::min<std::size_t>(second.size(), *most_document_tokens));
  const std::size_t limit = rule.limit;
  text::TokenizedInput pair = tokenizer_.frame_pair(query, second, limit);
  FittedInput fitted{.uncut_length = pair.uncut_length};
  if (fitted.uncut_length > limit && rule.excess == LengthRule::Excess::refuse) return fitted;
  check_in_vocabulary(pair.tokens);
  if (pair.tokens.empty()) reject("an empty query and an empty document have no tokens in this model");
  // A model with one type is trained without the tokenizer's types.
  if (token_types_ == 1) pair.type_ids.clear();
  for (const std::int32_t type : pair.type_ids) {
    if (type >= token_types_) reject("the tokenizer gives the token type {}, which the model does not have", type);
  }
  // Copies, since the originals may have room for a much longer document.
  fitted.windows.push_back({.tokens = pair.tokens, .types = pair.type_ids});
  return fitted;
}

std::optional<std::span<const Token>> InputFormat::inside_special_tokens(std::span<const Token> tokens) const {
  const std::size_t specials = opening_.size() + closing_.size();
  const bool has_them = specials > 0 && tokens.size() >= specials &&
                        std::ranges::equal(tokens.first(opening_.size()), opening_) &&
                        std::ranges::equal(tokens.last(closing_.size()), closing_);
  if (!has_them) return std::nullopt;
  return tokens.subspan(opening_.size(), tokens.size() - specials);
}

}  // namespace quire::runtime
