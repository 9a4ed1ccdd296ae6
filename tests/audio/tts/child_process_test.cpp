#include "audio/tts/child_process.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace quire::audio {
namespace {

using namespace std::chrono_literals;

TEST(ChildProcess, GetsItsInputAndArgumentsAsTheyAre) {
  const std::string input(300'000, '$');
  EXPECT_EQ(run_child({"cat"}, input, 30s).output, input);
  EXPECT_EQ(run_child({"echo", "$HOME; `id`"}, input, 30s).output, "$HOME; `id`\n");
}

TEST(ChildProcess, EveryBadEndingIsNamed) {
  EXPECT_ERROR(run_child({"no-such-program"}, "", 30s), "cannot run no-such-program");
  EXPECT_ERROR(run_child({"sh", "-c", "kill -KILL $$"}, "", 30s), "signal 9");
  EXPECT_ERROR(run_child({"sh", "-c", "exec >&- 2>&-; sleep 60"}, "", 100ms), "did not finish");
  EXPECT_ERROR(run_child({"cat", "/dev/zero"}, "", 30s), "wrote more than");
}

}  // namespace
}  // namespace quire::audio
