#include "models/vad/silero.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "audio/codec/decoder.h"
#include "base/json_file.h"
#include "support/files.h"

namespace quire::models {
namespace {

TEST(Silero, EqualsTheMakersModelOnEveryInstructionSetHoweverItIsFed) {
  const nlohmann::json reference = read_json_if_present(testing::fixture("references/silero.json"));
  const auto expected = reference.at("probabilities").get<std::vector<float>>();
  audio::AudioDecoder decoder({audio::Recording::in_file(File::open(reference.at("file").get<std::string>()))});
  const audio::Samples samples = decoder.read(expected.size() * Silero::kStepSamples).at(0);
  for (const accel::Isa isa : accel::supported_isas()) {
    const Silero network(isa);
    Silero::State state;
    const std::vector<float> at_once = network.probabilities(state, samples);
    EXPECT_THAT(at_once, ::testing::Pointwise(::testing::FloatNear(1e-4F), expected)) << name_of(isa);

    state = {};
    for (std::size_t step = 0; step < at_once.size(); ++step) {
      const auto own = std::span(samples).subspan(step * Silero::kStepSamples, Silero::kStepSamples);
      ASSERT_EQ(network.probabilities(state, own).at(0), at_once[step]) << name_of(isa);
    }
  }
}

}  // namespace
}  // namespace quire::models
