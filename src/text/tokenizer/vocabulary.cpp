#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"
#include "text/tokenizer/tokenizer_file.h"

namespace quire::text {

std::size_t hash_slots_for(std::size_t entries) { return std::bit_ceil(entries + entries / 2 + 1); }

std::string byte_token_spelling(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

Vocabulary::Vocabulary(const TokenizerFile& file) {
  std::vector<std::int32_t> entry_of(std::ranges::max(file.ids) + 1, -1);
  for (std::size_t entry = 0; entry < file.ids.size(); ++entry) {
    if (entry_of[file.ids[entry]] >= 0) reject("model.vocab gives the id {} twice", file.ids[entry]);
    entry_of[file.ids[entry]] = static_cast<std::int32_t>(entry);
  }
  for (const std::int32_t entry : entry_of) spellings_.push_back(entry < 0 ? "" : file.spellings[entry]);
  by_spelling_.assign(hash_slots_for(file.ids.size()), -1);
  for (const Token id : file.ids) {
    if (!spellings_[id].empty()) by_spelling_[slot_of(spellings_[id])] = id;
  }
}

std::size_t Vocabulary::slot_of(std::string_view spelling) const {
  for (std::size_t slot = std::hash<std::string_view>{}(spelling);; ++slot) {
    slot &= by_spelling_.size() - 1;
    if (by_spelling_[slot] < 0 || spellings_[by_spelling_[slot]] == spelling) return slot;
  }
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const {
  const Token id = by_spelling_[slot_of(spelling)];
  return id < 0 ? std::nullopt : std::optional(id);
}

}  // namespace quire::text
