#include "tasks/tts/clauses.h"

#include <gtest/gtest.h>

namespace quire::tasks {
namespace {

// Each clause, and then its mark in brackets.
std::string marked_clauses(std::string_view sentence) {
  std::string marked;
  for (const Clause& clause : clauses_of(sentence))
    marked.append(clause.text).append("[").append(clause.mark).append("]");
  return marked;
}

TEST(Clauses, EndAtMarksAndKeepTheirQuotes) {
  EXPECT_EQ(marked_clauses("Well, yes; but: why?"), "Well,[,] yes;[;] but:[:] why?[?]");
  EXPECT_EQ(marked_clauses(R"("Really?!" she asked, "now".)"), R"("Really?!"[?] she asked,[,] "now".[.])");
  EXPECT_EQ(marked_clauses("Wait... no—stop"), "Wait...[,] no—[,]stop[]");
  EXPECT_EQ(marked_clauses("你好，世界。"), "你好，[,]世界。[.]");
}

TEST(Clauses, DoNotEndInsideNumbersOrAtAbbreviations) {
  EXPECT_EQ(marked_clauses("Dr. Lee had 1,234.5 at 9:45, e.g. on example.org."),
            "Dr. Lee had 1,234.5 at 9:45,[,] e.g. on example.org.[.]");
  EXPECT_EQ(marked_clauses("It was 5, -3 or .5, etc., then"), "It was 5,[,] -3 or .5,[,] etc.,[,] then[]");
}

}  // namespace
}  // namespace quire::tasks
