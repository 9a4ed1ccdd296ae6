#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/schema/case.h"

namespace quire::text::schema {

// Searches the answers to a goal's questions for cases that have values. What it leaves out narrows the choice of
// replies, but never makes one invalid.
class Splitter {
 public:
  explicit Splitter(Context& context) : context_(context), loan_(context.allowance) {}

  // None has an open question. `loan` answers for their memory.
  std::vector<Case> cases_of(const Goal& goal, Allowance::Loan& loan);

  // The "propertyNames" of a case allow it.
  bool allows_name(const Case& object, std::string_view name);

 private:
  struct Fork {
    Question question;
    std::vector<Demands> answers;  // the last resorts last
  };

  std::optional<Fork> next_fork(Case& value, Allowance::Loan& loan);
  Case answered(const Case& value, const Demands& answer, Allowance::Loan& loan);
  std::optional<Case> first_case(Case start, int depth, Allowance::Loan& loan);

  bool may_have_value(const Goal& goal, int depth);
  bool may_have_value(const Case& value, int depth);
  bool may_have_typed_value(const Case& value, int depth);

  Context& context_;
  Allowance::Loan loan_;
  std::map<Goal, bool> has_value_;
};

}  // namespace quire::text::schema
