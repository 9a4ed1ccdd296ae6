#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/bytes.h"

// What the machine and this process's control group allow. `root` is where /proc and /sys are found.
namespace quire {

// The lesser of the affinity mask and the cgroup's CPU quota, and at least 1.
int usable_processors(const std::filesystem::path& root = "/");

// The lesser of what the host and the cgroup have left, with reclaimable cache counted as free.
std::optional<Bytes> available_memory(const std::filesystem::path& root = "/");

std::optional<Bytes> resident_memory();

// Differs from one build of this program to the next.
std::string program_identity();

}  // namespace quire
