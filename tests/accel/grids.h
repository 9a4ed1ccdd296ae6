#pragma once

#include "accel/suite.h"

// Seeded weights in each format that a quantised file can keep.
namespace quire::accel::suite {

inline constexpr GridFormat kGridFormats[]{{GridCodes::bits4, GridScales::half},
                                           {GridCodes::bits5, GridScales::half},
                                           {GridCodes::bits8, GridScales::half},
                                           {GridCodes::nonlinear4, GridScales::half},
                                           {GridCodes::float4, GridScales::exponent},
                                           {GridCodes::bits4, GridScales::two_level_with_minimum},
                                           {GridCodes::bits5, GridScales::two_level_with_minimum},
                                           {GridCodes::bits6, GridScales::two_level},
                                           {GridCodes::nonlinear4, GridScales::two_level}};

// The first row has the lowest code throughout, and the second the highest. Both have the largest integer scales.
Matrix grid_matrix(GridFormat format, int rows, int columns, unsigned seed);

}  // namespace quire::accel::suite
