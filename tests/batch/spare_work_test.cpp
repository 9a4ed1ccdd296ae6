#include <gtest/gtest.h>

#include "batch/rig.h"

namespace quire::batch {
namespace {

std::shared_ptr<CheckingPolicy> add_spare_window(Rig& rig) {
  return rig.add({.prompt = {1}}, 3, std::make_shared<RequestState>(RequestState{.is_spare = true}));
}

TEST(SpareWork, RunsOneGroupAtATimeAndIsNotCounted) {
  Rig rig({whisper_traits()}, {});
  const auto first = add_spare_window(rig);
  const auto second = add_spare_window(rig);
  while (!first->ending) {
    EXPECT_EQ(second->encoded_stages, 0);
    EXPECT_EQ(rig.scheduler.running_requests(), 0);
    rig.step();
  }
  rig.drain();
  EXPECT_EQ(second->ending.value_or(Ending{Ending::Cause::failed}).cause, Ending::Cause::done);
}

TEST(SpareWork, CostsOtherWorkNeitherTimeNorBlocks) {
  const auto seconds_for_a_window = [](bool beside_spare_work) {
    Rig rig({whisper_traits()}, {.kv_budget = 4 * page_bytes()});  // for one window
    std::vector<std::shared_ptr<CheckingPolicy>> spare;
    if (beside_spare_work) spare = {add_spare_window(rig), add_spare_window(rig)};
    rig.step();
    rig.now = 0;
    rig.add({.prompt = {1}}, 3);
    rig.drain();
    for (const auto& policy : spare) EXPECT_EQ(policy->ending.value_or(Ending{}).cause, Ending::Cause::cancelled);
    EXPECT_EQ(rig.scheduler.snapshot().active_bytes, 0);
    return rig.now;
  };
  EXPECT_DOUBLE_EQ(seconds_for_a_window(true), seconds_for_a_window(false));
}

}  // namespace
}  // namespace quire::batch
