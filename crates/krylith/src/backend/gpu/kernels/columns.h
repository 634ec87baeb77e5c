// Several columns lie side by side within a row, and neighbouring threads take neighbouring columns.

// The row of an item. One column costs no division.
FUNCTION u64 row_of(u64 item, u64 columns) { return columns == 1 ? item : item / columns; }

// A kernel can take an argument for each of 16 columns, and PICK the one for its `column`.
#define EACH_COLUMN(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15)
#define PICK(k) column == k ? given##k :

