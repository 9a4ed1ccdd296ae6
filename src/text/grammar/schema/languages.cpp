#include "text/grammar/schema/languages.h"

#include <algorithm>
#include <span>

namespace quire::text::schema {
namespace {

// What each takes of the tables that hold it.
constexpr Bytes kTermBytes = 176;
constexpr Bytes kDerivativeBytes = 56;

}  // namespace

Languages::Languages(Allowance& allowance) : allowance_(allowance), loan_(allowance) {
  intern({Form::any_of}, false);
  intern({Form::chain}, true);
  characters({{0, kLastCharacter}});
  repeat(kAnyCharacter, 0, kUnlimited);
}

Languages::Id Languages::declare(bool holds_empty) {
  const auto place = static_cast<std::uint32_t>(definitions_.size());
  definitions_.push_back(kNothing);
  return intern({.form = Form::declared, .min = place}, holds_empty);
}

Languages::Id Languages::repeat(Id part, std::uint32_t min, std::uint32_t max) {
  if (max == 0 || part == kEmptyString) return kEmptyString;
  if (part == kNothing) return min == 0 ? kEmptyString : kNothing;
  if (has_empty(part)) min = 0;
  return intern({Form::repeat, {part}, {}, min, max}, min == 0);
}

Languages::Id Languages::after(Id id, char32_t character) {
  allowance_.spend(1);
  if (id <= kEmptyString) return kNothing;
  const std::uint64_t key = std::uint64_t{id} << 32 | character;
  if (const auto known = derivatives_.find(key); known != derivatives_.end()) return known->second;
  const Id result = derive(*terms_[id], character);
  loan_.add(kDerivativeBytes);
  derivatives_.emplace(key, result);
  return result;
}

Languages::Id Languages::intern(Term term, bool holds_empty) {
  allowance_.spend(4 + term.parts.size() + term.ranges.size());
  const auto [entry, is_new] = ids_.try_emplace(std::move(term), terms_.size());
  if (is_new) {
    const Term& kept = *terms_.emplace_back(&entry->first);
    loan_.add(kTermBytes + std::span(kept.parts).size_bytes() + std::span(kept.ranges).size_bytes());
    has_empty_.push_back(holds_empty);
  }
  return entry->second;
}

Languages::Id Languages::characters(const CharacterRanges& ranges) {
  for (const auto& [low, high] : ranges) class_starts_.insert({low, high + 1});
  return intern({Form::characters, {}, ranges}, false);
}

Languages::Id Languages::chain(Id head, Id tail) {
  if (head == kNothing || tail == kNothing) return kNothing;
  if (head == kEmptyString || tail == kEmptyString) return head == kEmptyString ? tail : head;
  const Term& term = *terms_[head];
  if (term.form == Form::chain) return chain(term.parts[0], chain(term.parts[1], tail));
  return intern({Form::chain, {head, tail}}, has_empty(head) && has_empty(tail));
}

Languages::Id Languages::complement(Id part) {
  if (part == kNothing || part == kEverything) return part == kNothing ? kEverything : kNothing;
  return intern({Form::complement, {part}}, !has_empty(part));
}

// Flat, sorted and without repeats, which keeps the number of derivatives finite.
Languages::Id Languages::combine(Form form, const std::vector<Id>& parts) {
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

Languages::Id Languages::derive(const Term& term, char32_t character) {
  if (term.form == Form::characters) {
    allowance_.spend(term.ranges.size() / 16);
    const auto holds = [&](const auto& range) { return range.first <= character && character <= range.second; };
    return std::ranges::any_of(term.ranges, holds) ? kEmptyString : kNothing;
  }
  if (term.form == Form::declared) return after(definitions_[term.min], character);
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

}  // namespace quire::text::schema
