#include "text/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include "base/error.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

constexpr std::size_t kMaxAddedTokenBytes = 1024;

std::uint64_t trie_edge(std::uint32_t node, char byte) {
  return std::uint64_t{node} << 8 | static_cast<unsigned char>(byte);
}

// The \w of Unicode regular expressions: letters, marks, digits, connectors and joiners.
bool is_word_character(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         code == 0x200C || code == 0x200D;
}

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

}  // namespace

void AddedTokenFinder::add(AddedToken token) {
  if (token.spelling.empty()) return;
  if (token.spelling.size() > kMaxAddedTokenBytes) {
    reject("the added token {} is longer than {} bytes", token.id, kMaxAddedTokenBytes);
  }
  first_bytes_.set(static_cast<unsigned char>(token.spelling.front()));
  std::uint32_t node = 0;
  for (const char byte : token.spelling) {
    const auto [edge, is_new] = edges_.try_emplace(trie_edge(node, byte), ending_at_.size());
    if (is_new) ending_at_.push_back(-1);
    node = edge->second;
  }
  ending_at_[node] = static_cast<std::int32_t>(tokens_.size());
  tokens_.push_back(std::move(token));
}

const AddedToken* AddedTokenFinder::longest(std::string_view text, bool only_special) const {
  if (text.empty() || !first_bytes_[static_cast<unsigned char>(text.front())]) return nullptr;
  const AddedToken* found = nullptr;
  std::uint32_t node = 0;
  for (const char byte : text) {
    const auto edge = edges_.find(trie_edge(node, byte));
    if (edge == edges_.end()) break;
    node = edge->second;
    const std::int32_t index = ending_at_[node];
    if (index >= 0 && (!only_special || tokens_[index].special)) found = &tokens_[index];
  }
  return found;
}

void AddedTokenFinder::split(std::string_view text, bool parse_special, Tokens& out,
                             const std::function<void(std::string_view, std::size_t)>& between) const {
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* token = longest(text.substr(at), /*only_special=*/false);
    if (token == nullptr) {
      ++at;
      continue;
    }
    std::string_view stretch = text.substr(start, at - start);
    const std::string_view before = text.substr(0, at);
    at += token->spelling.size();
    if ((token->special && !parse_special) || (token->single_word && touches_word(before, text.substr(at)))) continue;
    if (token->lstrip) stretch = without_trailing_space(stretch);
    if (token->rstrip) at = text.size() - without_leading_space(text.substr(at)).size();
    if (!stretch.empty()) between(stretch, start);
    out.push_back(token->id);
    start = at;
  }
  if (start < text.size()) between(text.substr(start), start);
}

}  // namespace quire::text
