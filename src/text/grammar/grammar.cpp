#include "text/grammar/grammar.h"

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/grammar/follower.h"
#include "text/grammar/token_mask.h"
#include "text/grammar/token_trie.h"

namespace quire::text {
namespace {

constexpr std::size_t kMaskCacheBytes = std::size_t{2} << 20;

}  // namespace

struct Grammar::Parts {
  std::shared_ptr<const TokenMask> mask_at(const ReplyPrefix& prefix) {
    {
      const std::lock_guard lock(mutex);
      if (const auto known = masks.find(prefix); known != masks.end()) return known->second;
    }
    auto mask = std::make_shared<const TokenMask>(find_mask(follower, prefix, *trie));
    const std::size_t bytes = mask->size() * sizeof(std::uint64_t) + memory_of(prefix);
    const std::lock_guard lock(mutex);
    // The masks that matter come back within a few tokens, so a full cache simply starts again.
    if (cached_bytes + bytes > kMaskCacheBytes) {
      masks.clear();
      cached_bytes = 0;
    }
    if (masks.emplace(prefix, mask).second) cached_bytes += bytes;
    return mask;
  }

  // What a token adds to the text that the grammar follows.
  std::string_view text_of(Token token) const {
    const std::string_view bytes = trie->tokenizer().bytes_of(token);
    const bool is_marker = std::ranges::count(follower.whole_markers, bytes) > 0;
    return is_marker || !trie->tokenizer().is_special(token) ? bytes : std::string_view();
  }

  Follower follower;
  ReplyPrefix start;
  Bytes rule_bytes = 0;
  Reach reach = Reach::whole_reply;
  std::shared_ptr<const TokenTrie> trie;
  std::mutex mutex;  // guards the next two
  std::map<ReplyPrefix, std::shared_ptr<const TokenMask>> masks;
  std::size_t cached_bytes = 0;
};

struct GrammarState::Position : ReplyPrefix {
  // With Reach::named_objects, `readings` follow the latest object for as long as it fits.
  void watch(const schema::Rules& rules, char byte) {
    readings = schema::after_byte(rules, readings, byte);
    if (readings.empty() && byte == '{') *this = {{schema::after_byte(rules, schema::before_text(), byte)}};
    if (byte == '"') ++quotes;
  }

  // Whether some token may be forbidden here.
  bool is_bound(const Grammar::Parts& grammar) const {
    constexpr std::size_t kQuotesOfKeyAndValue = 4;
    // The token that ends a call's markup may also begin its arguments.
    if (reader) return reader->is_strict() || reader->is_in_markup();
    if (grammar.reach == Grammar::Reach::whole_reply) return true;
    return quotes >= kQuotesOfKeyAndValue && !readings.empty() && !grammar.follower.is_whole(*this);
  }

  std::size_t quotes = 0;
};

Grammar::Grammar(const nlohmann::ordered_json& schema, std::shared_ptr<const TokenTrie> trie, Reach reach,
                 const Reserver& reserve)
    : parts_(std::make_unique<Parts>()) {
  schema::Allowance allowance(reserve);
  parts_->follower.value_rules = schema::compile_schema(schema, allowance);
  parts_->rule_bytes = allowance.kept_bytes();
  parts_->reach = reach;
  parts_->trie = std::move(trie);
}

Grammar::Grammar(const CallReader& reader, const nlohmann::ordered_json& call_schema,
                 const nlohmann::ordered_json& content_schema, std::shared_ptr<const TokenTrie> trie,
                 const Reserver& reserve)
    : parts_(std::make_unique<Parts>()) {
  Follower& follower = parts_->follower;
  schema::Allowance allowance(reserve);
  if (!call_schema.is_null()) follower.call_rules = schema::compile_schema(call_schema, allowance);
  if (!content_schema.is_null()) follower.value_rules = schema::compile_schema(content_schema, allowance);
  for (const std::string_view marker : reader.notation().tokens) {
    if (trie->tokenizer().find(marker)) follower.whole_markers.push_back(marker);
    if (trie->tokenizer().has_special(marker)) follower.special_markers.push_back(marker);
  }
  parts_->start.reader = reader;
  parts_->rule_bytes = allowance.kept_bytes();
  parts_->reach = reader.demand() == CallReader::Demand::nothing ? Reach::named_objects : Reach::whole_reply;
  parts_->trie = std::move(trie);
}

Grammar::~Grammar() = default;

Bytes Grammar::rule_bytes() const { return parts_->rule_bytes; }

GrammarState::GrammarState(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)), position_(std::make_shared<const Position>(Position{grammar_->parts_->start})) {}

void GrammarState::mask(std::span<float> scores, std::span<const Token> end_tokens) const {
  Grammar::Parts& grammar = *grammar_->parts_;
  if (!position_->is_bound(grammar)) return;
  TokenMask mask = *grammar.mask_at(*position_);
  mask.resize((scores.size() + kMaskWordBits - 1) / kMaskWordBits);
  const bool is_free = position_->reader && !position_->reader->is_strict();
  const bool may_end = is_free || grammar.follower.is_whole(*position_);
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
  const std::string_view text = grammar.text_of(token);
  if (text.empty()) return;
  const auto next = std::make_shared<Position>(*position_);
  if (grammar.reach == Grammar::Reach::named_objects && !next->reader) {
    for (const char byte : text) next->watch(grammar.follower.value_rules, byte);
  } else if (!grammar.follower.advance(*next, text)) {
    if (grammar.follower.is_whole(*position_)) return;  // an end token that is not special
    if (grammar.reach == Grammar::Reach::whole_reply) {
      fail(Fault::internal, "the grammar does not allow token {}", token);
    }
    // One token led from free text all the way into a call, and broke it.
    *next = {grammar.start};
    next->reader->start_in_content();
  }
  if (next->reader) next->reader->end_token(grammar.follower.special_markers);
  position_ = next;
}

std::optional<GrammarState> GrammarState::after(Token token) const {
  const Grammar::Parts& grammar = *grammar_->parts_;
  const std::string_view text = grammar.text_of(token);
  const auto next = std::make_shared<Position>(*position_);
  if (text.empty() || !grammar.follower.advance(*next, text) || !grammar.follower.can_rest(*next)) return std::nullopt;
  if (next->reader) next->reader->end_token(grammar.follower.special_markers);
  GrammarState state = *this;
  state.position_ = next;
  return state;
}

std::string GrammarState::forced_text(std::size_t most) const {
  const Grammar::Parts& grammar = *grammar_->parts_;
  if (position_->reader || !position_->is_bound(grammar)) return {};
  const schema::Rules& rules = grammar.follower.value_rules;
  const auto allows = [&](const schema::Readings& readings, int byte) {
    return !schema::after_byte(rules, readings, static_cast<char>(byte)).empty();
  };
  std::string text;
  schema::Readings readings = position_->readings;
  while (text.size() < most && !schema::is_whole(rules, readings)) {
    // Trying every byte on each option of a large union would hold up the step, and a wrong guess is harmless.
    schema::Readings outermost{readings.front()};
    if (readings.size() > 1) outermost.push_back(readings.back());
    std::string choices;
    for (int byte = '!'; byte <= UCHAR_MAX && choices.size() < 2; ++byte) {
      if (allows(outermost, byte)) choices += static_cast<char>(byte);
    }
    const bool wants_space = choices.empty() || text.ends_with(':') || text.ends_with(',');
    if (wants_space && allows(outermost, ' ')) choices = ' ';
    if (choices.size() != 1 || static_cast<unsigned char>(choices.front()) > '~') break;
    text += choices;
    readings = schema::after_byte(rules, readings, choices.front());
  }
  // Such a space is usually part of the token after it.
  if (text.ends_with(' ')) text.pop_back();
  return text;
}

bool GrammarState::complete() const {
  const Grammar::Parts& grammar = *grammar_->parts_;
  if (grammar.reach != Grammar::Reach::whole_reply || !grammar.follower.is_whole(*position_)) return false;
  // Only a number can be whole and still go on.
  return std::ranges::none_of(std::string_view("0123456789.e"), [&](char byte) {
    ReplyPrefix next = static_cast<const ReplyPrefix&>(*position_);
    return grammar.follower.advance(next, {&byte, 1});
  });
}

}  // namespace quire::text
