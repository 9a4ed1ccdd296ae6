// Each test holds on one of the two emulated cores.

#include <gmock/gmock.h>

#include "accel/backend.h"
#include "base/error.h"

namespace quire::accel {

TEST(ChosenIsa, IsNeon) { EXPECT_THAT(supported_isas(), ::testing::ElementsAre(Isa::portable, Isa::neon)); }

TEST(ChosenIsa, IsPortable) {
  EXPECT_THAT(supported_isas(), ::testing::ElementsAre(Isa::portable));
  EXPECT_THROW(make_backend({.isa = Isa::neon}), Error);
}

}  // namespace quire::accel
