#include <gtest/gtest.h>

TEST(Sums, Passes) { EXPECT_EQ(1 + 1, 2); }
TEST(Sums, FailsTwice) { EXPECT_EQ(1 + 1, 3); EXPECT_EQ(2 + 2, 5); }
TEST(Sums, Skipped) { GTEST_SKIP(); }
TEST(Sums, DISABLED_Off) {}
TEST(DISABLED_Products, Off) {}
