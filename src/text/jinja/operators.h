#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace quire::text::jinja {

bool equal(const Value& left, const Value& right, Budget& budget);
bool less(const Value& left, const Value& right, Budget& budget);
// One of == != < <= > >= in, or "not in".
bool compare(std::string_view relation, const Value& left, const Value& right, Budget& budget);
// One of + - * / // % ** ~.
Value calculate(std::string_view operation, const Value& left, const Value& right, Budget& budget);

const Value* find_key(const Dict& entries, const Value& key, Budget& budget);
void set_key(Dict& entries, const Value& key, Value value, Budget& budget);

// What a for loop sees: a string's characters, a dict's keys, nothing of an undefined value.
List items_of(const Value& value, Budget& budget);
// The (key, value) tuples.
List pairs_of(const Dict& entries, Budget& budget);

// object.name prefers a method, and object[key] an entry. Each falls back to the other, then to Undefined.
Value attribute(const Value& object, const Value& name, Budget& budget);
Value subscript(const Value& object, const Value& key, Budget& budget);
Value slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget);

}  // namespace quire::text::jinja
