#include "text/grammar/grammar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <limits>
#include <map>
#include <mutex>

#include "base/error.h"
#include "text/grammar/schema/matcher.h"
#include "text/grammar/token_trie.h"

namespace quire::text {
namespace {

constexpr std::size_t kMaskCacheBytes = std::size_t{2} << 20;
constexpr std::size_t kMaskWordBits = 64;
constexpr float kForbidden = -std::numeric_limits<float>::infinity();

using TokenMask = std::vector<std::uint64_t>;  // a bit per token, set if it is allowed

void allow_token(TokenMask& mask, std::size_t token, bool allowed = true) {
  mask[token / kMaskWordBits] |= std::uint64_t{allowed} << token % kMaskWordBits;
}

// Finds the tokens that may follow. Thousands of prefixes lead to a few states, so each step is worked out only once.
class TrieWalk {
 public:
  TrieWalk(const schema::Rules& rules, const schema::Readings& start) : rules_(rules) { state_of(start); }

  void mark(const std::vector<TokenTrie::Node>& nodes, TokenMask& mask) {
    std::array<std::int32_t, TokenTrie::kLongestToken + 1> states{};  // by depth
    for (std::size_t at = 0; at < nodes.size();) {
      const TokenTrie::Node& node = nodes[at];
      const std::int32_t state = next(states[node.depth], node);
      if (state == kDead) {
        at = node.end;
        continue;
      }
      states[node.depth + 1] = state;
      if (node.token >= 0) allow_token(mask, node.token);
      ++at;
    }
  }

 private:
  static constexpr std::int32_t kDead = -1;
  static constexpr std::int32_t kUnknown = -2;
  // In bytes read or made. A mask is found within an engine step, so past this only first bytes are worked out: the
  // reply is then spelled with shorter tokens, and every text remains possible.
  static constexpr std::size_t kMaxWork = std::size_t{8} << 20;

  struct State {
    const schema::Readings* readings;
    std::array<std::int32_t, 256> next;
  };

  std::int32_t next(std::int32_t from, const TokenTrie::Node& node) {
    State& state = *states_[from];
    std::int32_t& known = state.next[static_cast<unsigned char>(node.byte)];
    if (known != kUnknown) return known;
    if (work_ > kMaxWork && node.depth > 0) return kDead;
    work_ += schema::memory_of(*state.readings);
    return known = state_of(schema::after_byte(rules_, *state.readings, node.byte));
  }

  std::int32_t state_of(schema::Readings readings) {
    if (readings.empty()) return kDead;
    const auto [entry, is_new] = ids_.try_emplace(std::move(readings), states_.size());
    if (is_new) {
      states_.emplace_back(std::make_unique<State>(State{&entry->first}))->next.fill(kUnknown);
      work_ += sizeof(State);
    }
    return entry->second;
  }

  const schema::Rules& rules_;
  std::map<schema::Readings, std::int32_t> ids_;
  std::vector<std::unique_ptr<State>> states_;
  std::size_t work_ = 0;
};

void forbid_others(const TokenMask& mask, std::span<float> scores) {
  for (std::size_t first = 0; first < scores.size(); first += kMaskWordBits) {
    const std::span<float> part = scores.subspan(first, std::min(kMaskWordBits, scores.size() - first));
    const std::uint64_t allowed = mask[first / kMaskWordBits];
    if (allowed == 0) {
      std::ranges::fill(part, kForbidden);
      continue;
    }
    for (std::uint64_t others = ~allowed; others != 0; others &= others - 1) {
      const auto at = static_cast<std::size_t>(std::countr_zero(others));
      if (at < part.size()) part[at] = kForbidden;
    }
  }
}

}  // namespace

struct Grammar::Parts {
  TokenMask find_mask(const schema::Readings& readings) const {
    const std::vector<std::uint8_t>& lengths = trie->plain_lengths();
    TokenMask mask((lengths.size() + kMaskWordBits - 1) / kMaskWordBits);
    TrieWalk walk(rules, readings);
    walk.mark(trie->others(), mask);
    if (const std::optional<std::uint32_t> room = schema::room_for_free_text(rules, readings)) {
      for (std::size_t token = 0; token < lengths.size(); ++token) {
        allow_token(mask, token, lengths[token] > 0 && lengths[token] <= *room);
      }
    } else {
      walk.mark(trie->plain(), mask);
    }
    return mask;
  }

  std::shared_ptr<const TokenMask> mask_at(const schema::Readings& readings) {
    {
      const std::lock_guard lock(mutex);
      if (const auto known = masks.find(readings); known != masks.end()) return known->second;
    }
    auto mask = std::make_shared<const TokenMask>(find_mask(readings));
    const std::size_t bytes = mask->size() * sizeof(std::uint64_t) + schema::memory_of(readings);
    const std::lock_guard lock(mutex);
    // The masks that matter come back within a few tokens, so a full cache simply starts again.
    if (cached_bytes + bytes > kMaskCacheBytes) {
      masks.clear();
      cached_bytes = 0;
    }
    if (masks.emplace(readings, mask).second) cached_bytes += bytes;
    return mask;
  }

  schema::Rules rules;
  Bytes rule_bytes = 0;
  Reach reach = Reach::whole_reply;
  std::shared_ptr<const TokenTrie> trie;
  std::mutex mutex;  // guards the next two
  std::map<schema::Readings, std::shared_ptr<const TokenMask>> masks;
  std::size_t cached_bytes = 0;
};

struct GrammarState::Position {
  // With Reach::named_objects, `readings` follow the latest object for as long as it fits.
  void watch(const schema::Rules& rules, char byte) {
    readings = schema::after_byte(rules, readings, byte);
    if (readings.empty() && byte == '{') *this = {schema::after_byte(rules, schema::before_text(), byte)};
    if (byte == '"') ++quotes;
  }

  bool is_in_named_object(const schema::Rules& rules) const {
    constexpr std::size_t kQuotesOfKeyAndValue = 4;
    return quotes >= kQuotesOfKeyAndValue && !readings.empty() && !schema::is_whole(rules, readings);
  }

  schema::Readings readings;
  std::size_t quotes = 0;
};

Grammar::Grammar(const nlohmann::ordered_json& schema, std::shared_ptr<const TokenTrie> trie, Reach reach,
                 const Reserver& reserve)
    : parts_(std::make_unique<Parts>()) {
  schema::Allowance allowance(reserve);
  parts_->rules = schema::compile_schema(schema, allowance);
  parts_->rule_bytes = allowance.kept_bytes();
  parts_->reach = reach;
  parts_->trie = std::move(trie);
}

Grammar::~Grammar() = default;

Bytes Grammar::rule_bytes() const { return parts_->rule_bytes; }

GrammarState::GrammarState(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)), position_(std::make_shared<const Position>(Position{schema::before_text()})) {}

void GrammarState::mask(std::span<float> scores, std::span<const Token> end_tokens) const {
  Grammar::Parts& grammar = *grammar_->parts_;
  if (grammar.reach == Grammar::Reach::named_objects && !position_->is_in_named_object(grammar.rules)) return;
  TokenMask mask = *grammar.mask_at(position_->readings);
  mask.resize((scores.size() + kMaskWordBits - 1) / kMaskWordBits);
  const bool may_end = schema::is_whole(grammar.rules, position_->readings);
  for (const Token token : end_tokens) {
    if (token < 0 || token >= std::ssize(scores)) continue;
    mask[token / kMaskWordBits] &= ~(std::uint64_t{1} << token % kMaskWordBits);
    allow_token(mask, token, may_end);
  }
  if (std::ranges::count(mask, 0) == std::ssize(mask)) reject("the model has no token that continues this JSON");
  forbid_others(mask, scores);
}

void GrammarState::advance(Token token) {
  const Grammar::Parts& grammar = *grammar_->parts_;
  const Tokenizer& tokenizer = grammar.trie->tokenizer();
  if (tokenizer.is_special(token)) return;
  if (grammar.reach == Grammar::Reach::named_objects) {
    const auto next = std::make_shared<Position>(*position_);
    for (const char byte : tokenizer.bytes_of(token)) next->watch(grammar.rules, byte);
    position_ = next;
    return;
  }
  schema::Readings readings = position_->readings;
  for (const char byte : tokenizer.bytes_of(token)) readings = schema::after_byte(grammar.rules, readings, byte);
  if (!readings.empty()) {
    position_ = std::make_shared<const Position>(Position{std::move(readings)});
  } else if (!schema::is_whole(grammar.rules, position_->readings)) {  // else an end token that is not special
    fail(Fault::internal, "the grammar does not allow token {}", token);
  }
}

std::string GrammarState::forced_text(std::size_t most) const {
  const Grammar::Parts& grammar = *grammar_->parts_;
  if (grammar.reach == Grammar::Reach::named_objects && !position_->is_in_named_object(grammar.rules)) return {};
  const auto allows = [&](const schema::Readings& readings, int byte) {
    return !schema::after_byte(grammar.rules, readings, static_cast<char>(byte)).empty();
  };
  std::string text;
  schema::Readings readings = position_->readings;
  while (text.size() < most && !schema::is_whole(grammar.rules, readings)) {
    // Trying every byte on each option of a large union would hold up the step, and a wrong guess is harmless.
    schema::Readings outermost{readings.front()};
    if (readings.size() > 1) outermost.push_back(readings.back());
    std::string choices;
    for (int byte = '!'; byte <= UCHAR_MAX && choices.size() < 2; ++byte) {
      if (allows(outermost, byte)) choices += static_cast<char>(byte);
    }
    const bool wants_space = choices.empty() || text.ends_with(':') || text.ends_with(',');
    if (wants_space && allows(outermost, ' ')) choices = " ";
    if (choices.size() != 1 || static_cast<unsigned char>(choices.front()) > '~') break;
    text += choices;
    readings = schema::after_byte(grammar.rules, readings, choices.front());
  }
  // Such a space is usually part of the token after it.
  if (text.ends_with(' ')) text.pop_back();
  return text;
}

bool GrammarState::complete() const {
  const schema::Rules& rules = grammar_->parts_->rules;
  if (grammar_->parts_->reach != Grammar::Reach::whole_reply || !schema::is_whole(rules, position_->readings))
    return false;
  // Only a number can be whole and still go on.
  return std::ranges::all_of(std::string_view("0123456789.e"),
                             [&](char byte) { return schema::after_byte(rules, position_->readings, byte).empty(); });
}

}  // namespace quire::text
