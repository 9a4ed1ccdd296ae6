#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "text/grammar/schema/allowance.h"
#include "text/grammar/schema/regex.h"

namespace quire::text::schema {

// Regular languages with intersection and complement, each stored once. An automaton's states are the languages that
// remain after some characters (Brzozowski's derivatives), which handles look-ahead as easily as the rest.
class Languages {
 public:
  using Id = std::uint32_t;
  static constexpr Id kNothing = 0;
  static constexpr Id kEmptyString = 1;
  static constexpr Id kAnyCharacter = 2;
  static constexpr Id kEverything = 3;

  explicit Languages(Allowance& allowance);

  Id characters(const CharacterRanges& ranges);
  Id chain(Id head, Id tail);
  Id repeat(Id part, std::uint32_t min, std::uint32_t max);
  Id complement(Id part);
  Id all_of(const std::vector<Id>& parts) { return combine(Form::all_of, parts); }
  Id any_of(const std::vector<Id>& parts) { return combine(Form::any_of, parts); }

  // A language that is used before it is defined. Its definition may refer to it only after a character.
  Id declare(bool holds_empty);
  void define(Id declared, Id definition) { definitions_[terms_[declared]->min] = definition; }

  bool has_empty(Id id) const { return has_empty_[id]; }
  Id after(Id id, char32_t character);
  // Ascending from 0. No language tells the characters of a class apart.
  std::vector<char32_t> class_starts() const { return {class_starts_.begin(), class_starts_.end()}; }

 private:
  enum class Form { characters, chain, repeat, any_of, all_of, complement, declared };
  struct Term {
    Form form;
    std::vector<Id> parts;
    CharacterRanges ranges;
    std::uint32_t min = 0;  // of a declared term: its place in definitions_
    std::uint32_t max = 0;
    auto operator<=>(const Term&) const = default;
  };

  Id intern(Term term, bool holds_empty);
  Id combine(Form form, const std::vector<Id>& parts);
  Id derive(const Term& term, char32_t character);

  Allowance& allowance_;
  Allowance::Loan loan_;
  std::map<Term, Id> ids_;
  std::vector<const Term*> terms_;
  std::vector<bool> has_empty_;
  std::vector<Id> definitions_;
  std::unordered_map<std::uint64_t, Id> derivatives_;
  std::set<char32_t> class_starts_{0xD800, 0xE000};
};

}  // namespace quire::text::schema
