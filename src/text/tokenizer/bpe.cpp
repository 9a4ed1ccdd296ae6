#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/vocabulary.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

// Merging takes about 30 bytes for each byte of a word, so a longer one is merged in parts.
constexpr std::size_t kMaxWordBytes = std::size_t{1} << 20;

}  // namespace

Bpe::Bpe(const TokenizerFile& file, const Vocabulary& vocabulary, bool byte_level)
    : vocabulary_(&vocabulary), byte_level_(byte_level) {
  const nlohmann::json& model = member_of(file.settings, "model");
  if (setting_of(model, "dropout", 0.0) != 0) reject("the option model.dropout is not supported");
  for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!setting_of<std::string>(model, option, "").empty()) reject("the option model.{} is not supported", option);
  }
  fuse_unknown_ = setting_of(model, "fuse_unk", false);
  ignore_merges_ = setting_of(model, "ignore_merges", false);
  read_merges(file);
  unknown_ = vocabulary_->find(setting_of<std::string>(model, "unk_token", ""));
  byte_tokens_.fill(-1);
  if (!byte_level && !setting_of(model, "byte_fallback", false)) return;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string spelling =
        byte_level ? spell_bytes(std::string(1, static_cast<char>(byte))) : byte_token_spelling(byte);
    byte_tokens_[byte] = vocabulary_->find(spelling).value_or(-1);
  }
}

void Bpe::read_merges(const TokenizerFile& file) {
  const StringTable& halves = file.merge_halves;
  const auto id_of = [this](std::string_view spelling) {
    const std::optional<Token> id = vocabulary_->find(spelling);
    if (!id) reject("model.merges needs '{}', which is not in model.vocab", spelling);
    return *id;
  };
  merges_.resize(hash_slots_for(halves.size() / 2));
  std::string joined;
  for (std::size_t i = 0; i + 1 < halves.size(); i += 2) {
    joined.assign(halves[i]).append(halves[i + 1]);
    const auto rank = file.merge_ranks.empty() ? static_cast<std::uint32_t>(i / 2) : file.merge_ranks[i / 2];
    const Merge merge{id_of(halves[i]), id_of(halves[i + 1]), id_of(joined), rank};
    merges_[merge_slot(merge.left, merge.right)] = merge;
  }
}

std::size_t Bpe::merge_slot(Token left, Token right) const {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 21 | static_cast<std::uint64_t>(right);
  for (std::size_t slot = pair * kGoldenRatio >> 36;; ++slot) {
    slot &= merges_.size() - 1;
    const Merge& merge = merges_[slot];
    if (merge.left < 0 || (merge.left == left && merge.right == right)) return slot;
  }
}

void Bpe::encode(std::string_view word, Scratch& scratch, Tokens& out) const {
  if (ignore_merges_) {
    if (const std::optional<Token> whole =
            byte_level_ ? vocabulary_->find(spell_bytes(word)) : vocabulary_->find(word)) {
      out.push_back(*whole);
      return;
    }
  }
  while (!word.empty()) {
    std::size_t size = std::min(word.size(), kMaxWordBytes);
    while (size < word.size() && is_continuation(word[size])) ++size;
    split(word.substr(0, size), scratch.symbols);
    merge(scratch);
    for (const Scratch::Symbol& symbol : scratch.symbols) {
      if (symbol.token >= 0) out.push_back(symbol.token);
    }
    word.remove_prefix(size);
  }
}

// A character with no token falls back to its bytes, then to the unknown token, and is dropped without one.
void Bpe::split(std::string_view word, std::vector<Scratch::Symbol>& symbols) const {
  symbols.clear();
  symbols.reserve(word.size());
  const auto add = [&](Token token) {
    const auto position = static_cast<std::int32_t>(symbols.size());
    symbols.push_back({token, position - 1, position + 1});
  };
  const auto byte_token = [this](char byte) { return byte_tokens_[static_cast<unsigned char>(byte)]; };
  bool after_unknown = false;
  while (!word.empty()) {
    const std::string_view unit = word.substr(0, byte_level_ ? 1 : first_character(word).size);
    word.remove_prefix(unit.size());
    bool unknown = false;
    if (const std::optional<Token> token = byte_level_ ? std::nullopt : vocabulary_->find(unit)) {
      add(*token);
    } else if (std::ranges::all_of(unit, [&](char byte) { return byte_token(byte) >= 0; })) {
      for (const char byte : unit) add(byte_token(byte));
    } else {
      unknown = true;
      if (unknown_ && !(fuse_unknown_ && after_unknown)) add(*unknown_);
    }
    after_unknown = unknown;
  }
}

// Lowest rank first, leftmost among equals. Entries that a neighbour's merge outdated are skipped when they surface.
void Bpe::merge(Scratch& scratch) const {
  auto& [symbols, queue] = scratch;
  const auto end = static_cast<std::int32_t>(symbols.size());
  const auto merge_at = [this, end, &all = symbols](std::int32_t position) -> const Merge* {
    if (position < 0 || all[position].token < 0 || all[position].next == end) return nullptr;
    const Merge& merge = merges_[merge_slot(all[position].token, all[all[position].next].token)];
    return merge.left < 0 ? nullptr : &merge;
  };
  const auto offer = [&merge_at, &heap = queue](std::int32_t position) {
    if (const Merge* merge = merge_at(position)) {
      heap.push_back(std::uint64_t{merge->rank} << 32 | static_cast<std::uint32_t>(position));
      std::ranges::push_heap(heap, std::greater{});
    }
  };
  for (std::int32_t position = 0; position < end; ++position) offer(position);
  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater{});
    const std::uint64_t best = queue.back();
    queue.pop_back();
    const auto position = static_cast<std::int32_t>(best & 0xFFFFFFFF);
    const Merge* merge = merge_at(position);
    if (merge == nullptr || merge->rank != best >> 32) continue;
    Scratch::Symbol& left = symbols[position];
    Scratch::Symbol& right = symbols[left.next];
    left.token = merge->merged;
    left.next = right.next;
    right.token = -1;
    if (left.next != end) symbols[left.next].previous = position;
    offer(left.previous);
    offer(position);
  }
}

}  // namespace quire::text
