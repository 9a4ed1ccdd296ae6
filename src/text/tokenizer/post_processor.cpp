#include "text/tokenizer/post_processor.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/tokenizer_file.h"

namespace quire::text {
namespace {

// How many tokens a text keeps under transformers' longest_first: half of the room, or all that the other leaves.
std::size_t share_of_room(std::size_t own, std::size_t other, std::size_t room, bool takes_odd_token) {
  const std::size_t half = (room + (takes_odd_token ? 1 : 0)) / 2;
  return std::min(own, std::max(half, room - std::min(other, room)));
}

}  // namespace

PostProcessor::PostProcessor(const nlohmann::json& settings) {
  using enum Slot::Holds;
  const Slot first{first_text};
  const Slot second{second_text, 0, 1};
  single_ = {first};
  pair_ = {first, second};
  for (const nlohmann::json* step : steps_of(settings, "processors")) {
    const std::string type = step->at("type");
    const auto special = [&](const char* role, int type_id) {
      return Slot{special_token, checked_token_id(step->at(role).at(1)), type_id};
    };
    if (type == "TemplateProcessing") {
      add_step(read_template(*step, step->at("single")), read_template(*step, member_of(*step, "pair")));
    } else if (type == "BertProcessing") {
      const Slot start = special("cls", 0);
      const Slot end = special("sep", 0);
      add_step({start, first, end}, {start, first, end, second, special("sep", 1)});
    } else if (type == "RobertaProcessing") {
      const Slot start = special("cls", 0);
      const Slot end = special("sep", 0);
      add_step({start, first, end}, {start, first, end, end, Slot{second_text}, end});
    } else if (type != "ByteLevel") {  // which only trims offsets
      reject("the post-processor {} is not supported", type);
    }
  }
}

// Format 2.0 has the ids of special tokens in place, and 1.0 in a table.
PostProcessor::Template PostProcessor::read_template(const nlohmann::json& step, const nlohmann::json& pieces) {
  using enum Slot::Holds;
  constexpr std::size_t kMaxSlots = 1024;
  Template slots;
  for (const nlohmann::json& piece : pieces) {
    const bool is_text = piece.contains("Sequence") || piece.contains("seq");
    const bool in_place = piece.contains("seq") || piece.contains("ids");
    const nlohmann::json& fields = in_place ? piece : piece.at(is_text ? "Sequence" : "SpecialToken");
    const int type_id = checked_token_id(setting_of<nlohmann::json>(fields, "type_id", 0U));
    if (is_text) {
      slots.push_back({fields.at(in_place ? "seq" : "id") == "B" ? second_text : first_text, 0, type_id});
    } else {
      const nlohmann::json& run = in_place ? piece : step.at("special_tokens").at(fields.at("id").get<std::string>());
      for (const nlohmann::json& id : run.at("ids")) slots.push_back({special_token, checked_token_id(id), type_id});
    }
    if (slots.size() > kMaxSlots) reject("the post-processor's template has more than {} tokens", kMaxSlots);
  }
  return slots;
}

// A later step frames what the earlier ones made of one text. For a pair that has no meaning.
void PostProcessor::add_step(Template single, Template pair) {
  using enum Slot::Holds;
  const auto count = [](const Template& slots, Slot::Holds holds) {
    return std::ranges::count(slots, holds, &Slot::holds);
  };
  if (count(single, first_text) != 1 || count(single, second_text) != 0) {
    reject("the post-processor's template must hold the text once");
  }
  pair_.reset();
  if (has_step_) {
    const auto place = single.erase(std::ranges::find(single, first_text, &Slot::holds));
    single.insert(place, single_.begin(), single_.end());
  } else if (count(pair, first_text) == 1 && count(pair, second_text) == 1) {
    pair_ = std::move(pair);
  }
  single_ = std::move(single);
  has_step_ = true;
}

void PostProcessor::add_special_tokens(Tokens& tokens) const {
  const auto text = std::ranges::find(single_, Slot::Holds::first_text, &Slot::holds);
  tokens.insert(tokens.begin(), text - single_.begin(), 0);
  std::ranges::transform(single_.begin(), text, tokens.begin(), &Slot::token);
  std::ranges::transform(text + 1, single_.end(), std::back_inserter(tokens), &Slot::token);
}

TokenizedInput PostProcessor::frame(std::span<const Token> text, std::optional<std::size_t> max_tokens) const {
  return fill(single_, text, {}, max_tokens);
}

TokenizedInput PostProcessor::frame(std::span<const Token> first, std::span<const Token> second,
                                    std::optional<std::size_t> max_tokens) const {
  if (!pair_) reject("the tokenizer has no template for a pair of texts");
  return fill(*pair_, first, second, max_tokens);
}

TokenizedInput PostProcessor::fill(const Template& slots, std::span<const Token> first, std::span<const Token> second,
                                   std::optional<std::size_t> max_tokens) {
  using enum Slot::Holds;
  const std::size_t specials = std::ranges::count(slots, special_token, &Slot::holds);
  TokenizedInput input;
  input.uncut_length = specials + first.size() + second.size();
  if (max_tokens && input.uncut_length > *max_tokens) {
    if (specials > *max_tokens) {
      reject("an input cannot be cut to {} tokens, since the tokenizer adds {} of its own", *max_tokens, specials);
    }
    const std::size_t room = *max_tokens - specials;
    first = first.first(share_of_room(first.size(), second.size(), room, first.size() > second.size()));
    second = second.first(room - first.size());
  }
  input.tokens.reserve(specials + first.size() + second.size());
  input.type_ids.reserve(input.tokens.capacity());
  for (const Slot& slot : slots) {
    const std::span<const Token> text = slot.holds == first_text ? first : second;
    const std::span<const Token> run = slot.holds == special_token ? std::span(&slot.token, 1) : text;
    input.tokens.insert(input.tokens.end(), run.begin(), run.end());
    input.type_ids.resize(input.tokens.size(), slot.type_id);
  }
  return input;
}

}  // namespace quire::text
