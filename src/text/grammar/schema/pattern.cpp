#include "text/grammar/schema/pattern.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "text/grammar/schema/languages.h"
#include "text/grammar/schema/regex.h"
#include "text/utf8.h"

namespace quire::text::schema {
namespace {

// What each takes of the tables that hold it while a pattern compiles.
constexpr Bytes kStateBytes = 128;
constexpr Bytes kEdgeBytes = 16;

// Turns a regular expression into the language of the strings in which it finds a match.
class Search {
 public:
  using Id = Languages::Id;

  Search(Languages& languages, Allowance& allowance) : languages_(languages), allowance_(allowance) {}

  Id of(const Regex& regex) && {
    tell_apart(regex);
    return after_consuming(Languages::kEverything, followed_by(regex, anything()))[0];
  }

 private:
  // What may follow a place in the string depends on what came before it: [0] is for the start of the string, and
  // [1 + i] for a place after one of preceding_[i].
  using Rest = std::vector<Id>;

  Rest anything() const { return Rest(1 + preceding_.size(), Languages::kEverything); }

  static CharacterRanges without(const CharacterRanges& ranges, const CharacterRanges& removed) {
    CharacterRanges others = all_but(ranges);
    others.insert(others.end(), removed.begin(), removed.end());
    return all_but(others);
  }

  // Splits preceding_ until every look-behind takes or leaves each of its sets whole.
  void tell_apart(const Regex& regex) {
    for (const Regex& part : regex.parts) tell_apart(part);
    if (regex.kind != Regex::Kind::behind) return;
    for (const CharacterRanges& set : std::exchange(preceding_, {})) {
      allowance_.spend(set.size() + regex.ranges.size());
      for (const CharacterRanges& part : {without(set, regex.ranges), without(set, all_but(regex.ranges))}) {
        if (!part.empty()) preceding_.push_back(part);
      }
    }
  }

  Rest either(Rest first, const Rest& second) {
    for (std::size_t i = 0; i < first.size(); ++i) first[i] = languages_.any_of({first[i], second[i]});
    return first;
  }

  // A string of `consumed`, then one of `rest`.
  Rest after_consuming(Id consumed, const Rest& rest) {
    const auto is_alike = [&](Id other) { return other == rest[1]; };
    if (std::all_of(rest.begin() + 1, rest.end(), is_alike)) {
      Rest result(rest.size(), languages_.chain(consumed, rest[1]));
      if (!languages_.has_empty(consumed) || is_alike(rest[0])) return result;
      const Id not_empty = languages_.all_of({consumed, languages_.repeat(Languages::kAnyCharacter, 1, kUnlimited)});
      result[0] = languages_.any_of({languages_.chain(not_empty, rest[1]), rest[0]});
      return result;
    }
    std::vector<Id> endings;
    for (std::size_t i = 0; i < preceding_.size(); ++i) {
      const Id ends_so = languages_.chain(Languages::kEverything, languages_.characters(preceding_[i]));
      endings.push_back(languages_.chain(languages_.all_of({consumed, ends_so}), rest[1 + i]));
    }
    const Rest moved(rest.size(), languages_.any_of(endings));
    return languages_.has_empty(consumed) ? either(moved, rest) : moved;
  }

  // Of an expression that has no assertion.
  Id language_of(const Regex& regex) {
    if (regex.kind == Regex::Kind::characters) return languages_.characters(regex.ranges);
    std::vector<Id> parts;
    parts.reserve(regex.parts.size());
    for (const Regex& part : regex.parts) parts.push_back(language_of(part));
    if (regex.kind == Regex::Kind::repeat) return languages_.repeat(parts[0], regex.min, regex.max);
    if (regex.kind == Regex::Kind::alternatives) return languages_.any_of(parts);
    Id sequence = Languages::kEmptyString;
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) sequence = languages_.chain(*part, sequence);
    return sequence;
  }

  // A match of `regex`, then a string of `rest`. Assertions look at what follows, so this is built from the right.
  Rest followed_by(const Regex& regex, Rest rest) {
    allowance_.spend(rest.size());
    switch (regex.kind) {
      case Regex::Kind::characters:
        return after_consuming(language_of(regex), rest);
      case Regex::Kind::repeat:
        return regex.has_assertion() ? unrolled(regex, rest) : after_consuming(language_of(regex), rest);
      case Regex::Kind::sequence:
        for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) rest = followed_by(*part, rest);
        return rest;
      case Regex::Kind::alternatives:
        return one_of(regex.parts, rest);
      case Regex::Kind::start:
        std::fill(rest.begin() + 1, rest.end(), Languages::kNothing);
        return rest;
      case Regex::Kind::end:
        for (Id& id : rest) id = languages_.has_empty(id) ? Languages::kEmptyString : Languages::kNothing;
        return rest;
      case Regex::Kind::behind:
        rest[0] = Languages::kNothing;
        for (std::size_t i = 0; i < preceding_.size(); ++i) {
          allowance_.spend(preceding_[i].size() + regex.ranges.size());
          if (!without(preceding_[i], regex.ranges).empty()) rest[1 + i] = Languages::kNothing;
        }
        return rest;
      case Regex::Kind::ahead:
      case Regex::Kind::not_ahead:
        break;
    }
    const Rest ahead = followed_by(regex.parts[0], anything());
    for (std::size_t i = 0; i < rest.size(); ++i) {
      const Id asserted = regex.kind == Regex::Kind::ahead ? ahead[i] : languages_.complement(ahead[i]);
      rest[i] = languages_.all_of({asserted, rest[i]});
    }
    return rest;
  }

  Rest one_of(const std::vector<Regex>& options, Rest rest) {
    std::vector<std::vector<Id>> choices(rest.size());
    for (const Regex& option : options) {
      const Rest chosen = followed_by(option, rest);
      for (std::size_t i = 0; i < rest.size(); ++i) choices[i].push_back(chosen[i]);
    }
    for (std::size_t i = 0; i < rest.size(); ++i) rest[i] = languages_.any_of(choices[i]);
    return rest;
  }

  Rest unrolled(const Regex& repeat, const Rest& rest) {
    const Regex& body = repeat.parts[0];
    Rest result = rest;
    if (repeat.max == kUnlimited) {
      for (Id& id : result) id = languages_.declare(languages_.has_empty(id));
      const Rest definition = either(followed_by(body, result), rest);
      for (std::size_t i = 0; i < rest.size(); ++i) languages_.define(result[i], definition[i]);
    } else {
      for (std::uint32_t i = repeat.min; i < repeat.max; ++i) result = either(followed_by(body, result), rest);
    }
    for (std::uint32_t i = 0; i < repeat.min; ++i) result = followed_by(body, result);
    return result;
  }

  Languages& languages_;
  Allowance& allowance_;
  std::vector<CharacterRanges> preceding_{CharacterRanges{{0, kLastCharacter}}};
};

Languages::Id only_text(Languages& languages, std::string_view text) {
  const std::u32string codes = code_points_of(text);
  Languages::Id language = Languages::kEmptyString;
  for (auto code = codes.rbegin(); code != codes.rend(); ++code) {
    language = languages.chain(languages.characters({{*code, *code}}), language);
  }
  return language;
}

}  // namespace

Pattern::Pattern(const PatternTerms& terms, Allowance& allowance) {
  Languages languages(allowance);
  Allowance::Loan loan(allowance);
  const auto search = [&](const std::string& expression, MatchedBy matched_by) {
    const ParsedRegex parsed = parse_regex(expression, matched_by);
    if (unsupported_.empty()) unsupported_ = parsed.unsupported;
    return Search(languages, allowance).of(parsed.regex);
  };
  std::vector<Languages::Id> parts{languages.repeat(Languages::kAnyCharacter, terms.min_length, kUnlimited)};
  for (const std::string& expression : terms.matched) parts.push_back(search(expression, MatchedBy::all_validators));
  std::vector<Languages::Id> barred;
  barred.reserve(terms.unmatched.size() + terms.unequal.size());
  for (const std::string& expression : terms.unmatched) barred.push_back(search(expression, MatchedBy::some_validator));
  for (const std::string& text : terms.unequal) barred.push_back(only_text(languages, text));
  parts.push_back(languages.complement(languages.any_of(barred)));
  std::vector<Languages::Id> states{languages.all_of(parts)};
  std::unordered_map<Languages::Id, std::uint32_t> state_of{{states[0], 0}};
  class_starts_ = languages.class_starts();
  for (std::size_t state = 0; state < states.size(); ++state) {
    loan.add(kStateBytes + kEdgeBytes * class_starts_.size());
    allowance.keep(sizeof(std::uint32_t) * (2 + class_starts_.size()));
    distances_.push_back(languages.has_empty(states[state]) ? 0 : kNever);
    for (const char32_t character : class_starts_) {
      const bool exists = is_scalar_value(character);
      const Languages::Id rest = exists ? languages.after(states[state], character) : Languages::kNothing;
      const auto [entry, is_new] = state_of.try_emplace(rest, states.size());
      if (is_new) states.push_back(rest);
      next_.push_back(entry->second);
    }
  }
  next_.shrink_to_fit();
  measure_distances();
}

// Breadth first, backwards from the matches.
void Pattern::measure_distances() {
  std::vector<std::vector<std::uint32_t>> sources(distances_.size());
  for (std::size_t edge = 0; edge < next_.size(); ++edge) sources[next_[edge]].push_back(edge / class_starts_.size());
  std::vector<std::uint32_t> queue;
  for (std::uint32_t state = 0; state < distances_.size(); ++state) {
    if (distances_[state] == 0) queue.push_back(state);
  }
  for (std::size_t at = 0; at < queue.size(); ++at) {
    for (const std::uint32_t source : sources[queue[at]]) {
      if (distances_[source] != kNever) continue;
      distances_[source] = distances_[queue[at]] + 1;
      queue.push_back(source);
    }
  }
}

bool Pattern::admits(std::string_view text) const {
  std::uint32_t state = 0;
  for (; !text.empty(); text.remove_prefix(first_character(text).size)) state = next(state, first_character(text).code);
  return distance(state) == 0;
}

std::uint32_t Pattern::longest_distance() const {
  std::uint32_t longest = 0;
  for (const std::uint32_t distance : distances_) longest = std::max(longest, distance == kNever ? 0 : distance);
  return longest;
}

char32_t Pattern::last_of_class(char32_t character) const {
  const std::size_t following = class_of(character) + 1;
  return following < class_starts_.size() ? class_starts_[following] - 1 : kLastCharacter;
}

std::size_t Pattern::class_of(char32_t character) const {
  return std::ranges::upper_bound(class_starts_, character) - class_starts_.begin() - 1;
}

std::uint32_t Pattern::distance_after(std::uint32_t state, char32_t low, char32_t high) const {
  std::uint32_t least = kNever;
  for (std::size_t at = class_of(low); low <= high && at < class_starts_.size() && class_starts_[at] <= high; ++at) {
    least = std::min(least, distances_[next_[state * class_starts_.size() + at]]);
  }
  return least;
}

}  // namespace quire::text::schema
