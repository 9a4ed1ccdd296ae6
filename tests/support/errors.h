#pragma once

#include <gmock/gmock.h>

#include "base/error.h"

// Expects the statement to throw a quire::Error whose message holds `words`.
#define EXPECT_ERROR(statement, words) \
  EXPECT_THAT([&] { (void)(statement); }, ::testing::ThrowsMessage<::quire::Error>(::testing::HasSubstr(words)))
