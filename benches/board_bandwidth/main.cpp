// Describes the board's device, and measures how fast it reads its memory. scripts/check-board runs it.

#include <fmt/format.h>
#include <getopt.h>

#include <nlohmann/json.hpp>
#include <string>

#include "accel/board/board.h"

int main(int count, char** arguments) try {
  quire::accel::BoardOptions options;
  const option known[]{
      {"board-device", required_argument, nullptr, 'd'}, {"board-lock", required_argument, nullptr, 'l'}, {}};
  for (int given = 0; (given = getopt_long(count, arguments, "", known, nullptr)) != -1;) {
    if (given == 'd') {
      options.device = std::stoi(optarg);
    } else if (given == 'l') {
      options.lock = optarg;
    } else {
      fmt::print(stderr, "usage: board_bandwidth [--board-device N] [--board-lock FILE]\n");
      return 2;
    }
  }

  const quire::accel::board::DeviceSurvey device = quire::accel::board::survey_device(options);
  const nlohmann::ordered_json report{{"device", device.name},
                                      {"driver", device.driver},
                                      {"software", device.runs_in_software},
                                      {"discrete", device.has_own_memory},
                                      {"features", device.features},
                                      {"memory_bytes", device.memory},
                                      {"read_bytes_per_second", device.read_bytes_per_second}};
  fmt::print("{}\n", report.dump(2));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "board_bandwidth: {}\n", error.what());
  return 1;
}
