#include "text/schema/pattern.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "base/error.h"
#include "text/schema/regex.h"

namespace quire::text::schema {
namespace {

// What each takes of the tables that hold it while a pattern compiles.
constexpr Bytes kTermBytes = 176;
constexpr Bytes kDerivativeBytes = 56;
constexpr Bytes kStateBytes = 128;
constexpr Bytes kEdgeBytes = 16;

// Regular languages with intersection and complement, each stored once. An automaton's states are the languages that
// remain after some characters (Brzozowski's derivatives), which handles look-ahead as easily as the rest.
class Languages {
 public:
  using Id = std::uint32_t;
  static constexpr Id kNothing = 0;
  static constexpr Id kEmptyString = 1;
  static constexpr Id kAnyCharacter = 2;
  static constexpr Id kEverything = 3;

  explicit Languages(Allowance& allowance) : allowance_(allowance) {
    intern({Form::any_of}, false);
    intern({Form::chain}, true);
    characters({{0, kLastCharacter}});
    repeat(kAnyCharacter, 0, kUnlimited);
  }

  // The strings in which `regex` finds a match.
  Id search(const Regex& regex) {
    const Id later = chain(repeat(kAnyCharacter, 1, kUnlimited), followed_by(regex, kEverything, false));
    return combine(Form::any_of, {followed_by(regex, kEverything, true), later});
  }

  Id all_of(const std::vector<Id>& parts) { return combine(Form::all_of, parts); }

  Id repeat(Id part, std::uint32_t min, std::uint32_t max) {
    if (max == 0 || part == kEmptyString) return kEmptyString;
    if (part == kNothing) return min == 0 ? kEmptyString : kNothing;
    if (has_empty(part)) min = 0;
    return intern({Form::repeat, {part}, {}, min, max}, min == 0);
  }

  bool has_empty(Id id) const { return has_empty_[id]; }
  std::vector<char32_t> class_starts() const { return {class_starts_.begin(), class_starts_.end()}; }

  Id after(Id id, char32_t character) {
    allowance_.spend(1);
    if (id <= kEmptyString) return kNothing;
    const std::uint64_t key = std::uint64_t{id} << 32 | character;
    if (const auto known = derivatives_.find(key); known != derivatives_.end()) return known->second;
    const Id result = derive(*terms_[id], character);
    allowance_.borrow(kDerivativeBytes);
    derivatives_.emplace(key, result);
    return result;
  }

 private:
  enum class Form { characters, chain, repeat, any_of, all_of, complement };
  struct Term {
    Form form;
    std::vector<Id> parts;
    CharacterRanges ranges;
    std::uint32_t min = 0;
    std::uint32_t max = 0;
    auto operator<=>(const Term&) const = default;
  };

  Id intern(Term term, bool holds_empty) {
    allowance_.spend(4 + term.parts.size() + term.ranges.size());
    const auto [entry, is_new] = ids_.try_emplace(std::move(term), terms_.size());
    if (is_new) {
      const Term& kept = *terms_.emplace_back(&entry->first);
      allowance_.borrow(kTermBytes + std::span(kept.parts).size_bytes() + std::span(kept.ranges).size_bytes());
      has_empty_.push_back(holds_empty);
    }
    return entry->second;
  }

  Id characters(const CharacterRanges& ranges) {
    for (const auto& [low, high] : ranges) class_starts_.insert({low, high + 1});
    return intern({Form::characters, {}, ranges}, false);
  }

  Id chain(Id head, Id tail) {
    if (head == kNothing || tail == kNothing) return kNothing;
    if (head == kEmptyString || tail == kEmptyString) return head == kEmptyString ? tail : head;
    const Term& term = *terms_[head];
    if (term.form == Form::chain) return chain(term.parts[0], chain(term.parts[1], tail));
    return intern({Form::chain, {head, tail}}, has_empty(head) && has_empty(tail));
  }

  Id complement(Id part) {
    if (part == kNothing || part == kEverything) return part == kNothing ? kEverything : kNothing;
    return intern({Form::complement, {part}}, !has_empty(part));
  }

  // Flat, sorted and without repeats, which keeps the number of derivatives finite.
  Id combine(Form form, const std::vector<Id>& parts) {
    const Id neutral = form == Form::any_of ? kNothing : kEverything;
    const Id decisive = form == Form::any_of ? kEverything : kNothing;
    std::set<Id> flat;
    for (const Id part : parts) {
      if (part == decisive) return decisive;
      if (terms_[part]->form == form) {
        flat.insert(terms_[part]->parts.begin(), terms_[part]->parts.end());
      } else if (part != neutral) {
        flat.insert(part);
      }
    }
    if (flat.size() <= 1) return flat.empty() ? neutral : *flat.begin();
    const auto with_empty = std::ranges::count_if(flat, [this](Id part) { return has_empty(part); });
    return intern({form, {flat.begin(), flat.end()}}, with_empty >= (form == Form::any_of ? 1 : std::ssize(flat)));
  }

  static bool only_consumes(const Regex& regex) {
    return regex.kind <= Regex::Kind::repeat && std::ranges::all_of(regex.parts, only_consumes);
  }

  // A match of `regex`, then a string of `rest`. Assertions look at what follows, so this is built from the right.
  Id followed_by(const Regex& regex, Id rest, bool at_start) {
    switch (regex.kind) {
      case Regex::Kind::characters:
        return chain(characters(regex.ranges), rest);
      case Regex::Kind::start:
        return at_start ? rest : kNothing;
      case Regex::Kind::end:
        return has_empty(rest) ? kEmptyString : kNothing;
      case Regex::Kind::ahead:
        return all_of({followed_by(regex.parts[0], kEverything, at_start), rest});
      case Regex::Kind::not_ahead:
        return all_of({complement(followed_by(regex.parts[0], kEverything, at_start)), rest});
      case Regex::Kind::alternatives: {
        std::vector<Id> choices;
        choices.reserve(regex.parts.size());
        for (const Regex& part : regex.parts) choices.push_back(followed_by(part, rest, at_start));
        return combine(Form::any_of, choices);
      }
      case Regex::Kind::sequence: {
        const auto consumer = std::ranges::find_if(regex.parts, [](auto& p) { return p.kind <= Regex::Kind::repeat; });
        for (auto part = regex.parts.end(); part != regex.parts.begin();) {
          --part;
          rest = followed_by(*part, rest, at_start && part <= consumer);
        }
        return rest;
      }
      case Regex::Kind::repeat:
        break;
    }
    const Regex& body = regex.parts[0];
    if (only_consumes(body)) return chain(repeat(followed_by(body, kEmptyString, false), regex.min, regex.max), rest);
    if (regex.max != 1) reject("a 'pattern' that repeats an anchor or a look-ahead is not supported");
    return combine(Form::any_of, {followed_by(body, rest, at_start), regex.min == 0 ? rest : kNothing});
  }

  Id derive(const Term& term, char32_t character) {
    if (term.form == Form::characters) {
      allowance_.spend(term.ranges.size() / 16);
      const auto holds = [&](const auto& range) { return range.first <= character && character <= range.second; };
      return std::ranges::any_of(term.ranges, holds) ? kEmptyString : kNothing;
    }
    const Id first = after(term.parts[0], character);
    if (term.form == Form::complement) return complement(first);
    if (term.form == Form::repeat) {
      if (first == kNothing) return kNothing;
      const std::uint32_t max = term.max == kUnlimited ? kUnlimited : term.max - 1;
      return chain(first, repeat(term.parts[0], std::max(term.min, 1U) - 1, max));
    }
    if (term.form == Form::chain) {
      const Id within_head = chain(first, term.parts[1]);
      return has_empty(term.parts[0]) ? combine(Form::any_of, {within_head, after(term.parts[1], character)})
                                      : within_head;
    }
    std::vector<Id> parts = term.parts;
    for (Id& part : parts) part = after(part, character);
    return combine(term.form, parts);
  }

  Allowance& allowance_;
  std::map<Term, Id> ids_;
  std::vector<const Term*> terms_;
  std::vector<bool> has_empty_;
  std::unordered_map<std::uint64_t, Id> derivatives_;
  std::set<char32_t> class_starts_{0xD800, 0xE000};
};

}  // namespace

Pattern::Pattern(const std::vector<std::string>& expressions, std::uint32_t min_length, Allowance& allowance) {
  Languages languages(allowance);
  std::vector<Languages::Id> parts{languages.repeat(Languages::kAnyCharacter, min_length, kUnlimited)};
  for (const std::string& expression : expressions) parts.push_back(languages.search(parse_regex(expression)));
  std::vector<Languages::Id> states{languages.all_of(parts)};
  std::unordered_map<Languages::Id, std::uint32_t> state_of{{states[0], 0}};
  class_starts_ = languages.class_starts();
  for (std::size_t state = 0; state < states.size(); ++state) {
    allowance.borrow(kStateBytes + kEdgeBytes * class_starts_.size());
    allowance.keep(sizeof(std::uint32_t) * (2 + class_starts_.size()));
    distances_.push_back(languages.has_empty(states[state]) ? 0 : kNever);
    for (const char32_t character : class_starts_) {
      const bool exists = character < 0xD800 || (character >= 0xE000 && character <= kLastCharacter);
      const Languages::Id rest = exists ? languages.after(states[state], character) : Languages::kNothing;
      const auto [entry, is_new] = state_of.try_emplace(rest, states.size());
      if (is_new) states.push_back(rest);
      next_.push_back(entry->second);
    }
  }
  next_.shrink_to_fit();
  measure_distances();
  allowance.return_borrowed();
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
