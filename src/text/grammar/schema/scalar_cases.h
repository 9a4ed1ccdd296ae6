#pragma once

#include <map>
#include <string>

#include "text/grammar/schema/case.h"

// The rules for the cases whose values have no parts to compile.
namespace quire::text::schema {

StringRule string_rule(Context& context, const Case& value);

NumberRule number_rule(const Case& value);

// Its values are written from a fixed list of texts. Listed arrays and objects are not, if more is asked of them.
bool is_literal(const Case& value);

// Of such a case: the texts to write, by their canonical texts.
std::map<std::string, std::string> literal_texts(Context& context, const Case& value);

}  // namespace quire::text::schema
