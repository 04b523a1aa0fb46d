#include "compiler/tensorlib/numerals.h"

#include "compiler/tensorlib/matching.h"

#include <math.h>
#include <stdlib.h>

// ---- Printing

static void put_when(Writer *writer, Expr *condition, const char *text) {
    begin_when(writer->code, condition);
    for (; *text; text++)
        put_byte(writer, integer(*text));
    end(writer->code);
}

static void put_digits(Writer *writer, Expr *whole) {
    Code *code = writer->code;
    Expr *value = let(code, "value", cast(TYPE_U64, whole));
    Expr *ten = like(value, 10);
    Expr *unit = mutable(code, "unit", like(value, 1));
    begin_while(code, at_most(unit, divide(value, ten)));
    assign(code, unit, mul(unit, ten));
    end(code);
    begin_while(code, less(like(value, 0), unit));
    put_byte(writer, plus(modulo(divide(value, unit), ten), '0'));
    assign(code, unit, divide(unit, ten));
    end(code);
}

static void put_integer(Writer *writer, Expr *x) {
    Expr *is_negative = is_signed(x->type) ? less(x, like(x, 0)) : boolean(false);
    Expr *bits = cast(TYPE_U64, x);
    put_when(writer, is_negative, "-");
    put_digits(writer, choose(is_negative, sub(like(bits, 0), bits), bits));
}

enum { DIGITS = 8, SMALLEST = 10000000, LIMB_DIGITS = 9, LIMB = 1000000000 };

// Its first digit has the weight 10^exponent.
typedef struct {
    Expr *digits, *exponent;
} Decimal;

// Rounds mantissa * 2^power, which is not zero, from its exact digits. Since 2^-n is 5^n / 10^n,
// those come from multiplying a long integer by 2 or by 5.
static Decimal to_decimal(Code *code, Expr *mantissa, Expr *power, int64_t most_limbs) {
    Expr *zero = integer(0);
    Expr *ten = integer(10);
    Tensor *limbs = local_array(code, "limbs", TYPE_I64, most_limbs);
    store(code, limbs, DIMS(zero), modulo(mantissa, integer(LIMB)));
    store(code, limbs, DIMS(integer(1)), divide(mantissa, integer(LIMB)));
    Expr *top = mutable(code, "top", cast(TYPE_I64, at_most(integer(LIMB), mantissa)));
    Expr *factor = let(code, "factor", choose(less(power, zero), integer(5), integer(2)));
    begin_for(code, "step", zero, let(code, "steps", unary(OP_ABS, power)));
    Expr *carry = mutable(code, "carry", zero);
    Expr *limb = load(limbs, DIMS(begin_for(code, "limb", zero, let(code, "used", plus(top, 1)))));
    assign(code, carry, add(carry, mul(limb, factor)));
    assign(code, limb, modulo(carry, integer(LIMB)));
    assign(code, carry, divide(carry, integer(LIMB)));
    end(code);
    store(code, limbs, DIMS(plus(top, 1)), carry);
    assign(code, top, add(top, cast(TYPE_I64, less(zero, carry))));
    end(code);

    Expr *second = load_if(less(zero, top), limbs, DIMS(plus(top, -1)));
    Expr *digits = mutable(code, "digits", add(times(load(limbs, DIMS(top)), LIMB), second));
    Expr *exponent =
        mutable(code, "exponent",
                add(times(plus(top, -1), LIMB_DIGITS), plus(minimum(power, zero), DIGITS)));
    Expr *rest = mutable(code, "rest", zero); // not zero if any later digit is not
    Expr *later = begin_for(code, "limb", zero, let(code, "unread", plus(top, -1)));
    assign(code, rest, binary(OP_OR, rest, load(limbs, DIMS(later))));
    end(code);
    begin_while(code, at_most(integer(LIMB), digits));
    assign(code, rest, binary(OP_OR, rest, modulo(digits, ten)));
    assign(code, digits, divide(digits, ten));
    assign(code, exponent, plus(exponent, 1));
    end(code);
    Expr *is_odd = binary(OP_AND, divide(digits, ten), integer(1));
    Expr *breaks_tie_up = cast(TYPE_I64, differ(binary(OP_OR, rest, is_odd), zero));
    assign(code, digits, divide(add(plus(digits, 4), breaks_tie_up), ten));
    Expr *has_carried = let(code, "has_carried", equal(digits, integer(10LL * SMALLEST)));
    return (Decimal){let(code, "digits", choose(has_carried, integer(SMALLEST), digits)),
                     let(code, "exponent", add(exponent, cast(TYPE_I64, has_carried)))};
}

static void put_decimal(Writer *writer, Decimal decimal) {
    Code *code = writer->code;
    Expr *zero = integer(0);
    Expr *is_plain = within(plus(decimal.exponent, 4), integer(4 + DIGITS));
    Expr *leading = let(code, "leading", choose(is_plain, decimal.exponent, zero));
    Expr *digits = mutable(code, "left", decimal.digits);
    Expr *unit = mutable(code, "unit", integer(SMALLEST));
    Expr *place = mutable(code, "place", maximum(leading, zero));
    begin_while(code, either(less(zero, digits), at_most(zero, place)));
    put_when(writer, equal(place, integer(-1)), ".");
    Expr *has_begun = at_most(place, leading);
    put_byte(writer, plus(choose(has_begun, divide(digits, unit), zero), '0'));
    assign(code, digits, choose(has_begun, modulo(digits, unit), digits));
    assign(code, unit, choose(has_begun, divide(unit, integer(10)), unit));
    assign(code, place, plus(place, -1));
    end(code);
    begin_when(code, invert(is_plain));
    put_byte(writer, integer('e'));
    put_byte(writer, choose(less(decimal.exponent, zero), integer('-'), integer('+')));
    put_when(writer, less(unary(OP_ABS, decimal.exponent), integer(10)), "0");
    put_digits(writer, unary(OP_ABS, decimal.exponent));
    end(code);
}

// Only the bits are read, so a device's rounding and its subnormals do not matter.
static void put_float(Writer *writer, Expr *x) {
    Code *code = writer->code;
    bool is_double = x->type == TYPE_F64;
    int fraction_bits = is_double ? 52 : 23;
    int64_t special = is_double ? 2047 : 255;
    Expr *bits = let(
        code, "bits",
        cast(TYPE_I64, is_double ? bitcast(TYPE_I64, x) : bitcast(TYPE_I32, cast(TYPE_F32, x))));
    Expr *zero = integer(0);
    Expr *fraction = binary(OP_AND, bits, integer(((int64_t)1 << fraction_bits) - 1));
    Expr *field = binary(OP_AND, binary(OP_SHR, bits, integer(fraction_bits)), integer(special));
    Expr *is_special = equal(field, integer(special));
    Expr *is_nan = both(is_special, differ(fraction, zero));
    Expr *mantissa =
        let(code, "mantissa",
            add(fraction, times(minimum(field, integer(1)), (int64_t)1 << fraction_bits)));
    put_when(writer, is_nan, "NaN");
    put_when(writer, both(less(bits, zero), invert(is_nan)), "-");
    put_when(writer, both(is_special, invert(is_nan)), "INF");
    put_when(writer, equal(mantissa, zero), "0");
    begin_when(code, both(invert(is_special), differ(mantissa, zero)));
    Expr *power =
        let(code, "power", plus(maximum(field, integer(1)), -special / 2 - fraction_bits));
    put_decimal(writer, to_decimal(code, mantissa, power, is_double ? 88 : 15));
    end(code);
}

StringTensor print_numbers(Tensor *x) {
    enum { LONGEST = 20 };
    Writer writer = begin_strings(x->shape, integer(LONGEST));
    (is_float(x->type) ? put_float : put_integer)(&writer, element(x));
    return end_strings(&writer);
}

// ---- Parsing, of text whose form has been checked

typedef struct {
    Code *code;
    Expr *byte, *is_digit, *digit;
    Expr *is_negative, *is_fraction; // so far
} Reader;

static void begin_bytes(Reader *it, StringTensor x) {
    Code *code = it->code;
    Span text = read_span(code, x, index_over(x.spans->shape));
    it->is_negative = mutable(code, "is_negative", boolean(false));
    it->is_fraction = mutable(code, "is_fraction", boolean(false));
    it->byte = let(code, "byte", byte_at(text, begin_for(code, "at", text.start, text.stop)));
    it->digit = plus(it->byte, -'0');
    it->is_digit = within(it->digit, integer(10));
}

static void note_when(Code *code, Expr *flag, Expr *condition) {
    assign(code, flag, either(flag, condition));
}

static Expr *is_letter(const Reader *it, char lower) {
    return equal(binary(OP_OR, it->byte, integer('a' - 'A')), integer(lower));
}

static Tensor *parse_integers(StringTensor x, Type type) {
    Dims shape = x.spans->shape;
    Program *program = begin_program(shape);
    Code *code = &program->code;
    Tensor *numbers = program_result(program, type, shape);
    Tensor *fits = program_result(program, TYPE_BOOL, shape);
    Expr *value = mutable(code, "value", number(TYPE_U64, 0));
    Expr *overflows = mutable(code, "overflows", boolean(false));
    Reader it = {code};
    begin_bytes(&it, x);
    note_when(code, it.is_negative, equal(it.byte, integer('-')));
    note_when(code, it.is_fraction, equal(it.byte, integer('.')));
    begin_when(code, both(it.is_digit, invert(it.is_fraction)));
    Expr *digit = cast(TYPE_U64, it.digit);
    note_when(code, overflows, less(divide(unary(OP_NOT, digit), like(value, 10)), value));
    assign(code, value, add(times(value, 10), digit));
    end(code);
    end(code);
    Expr *largest = add(cast(TYPE_U64, highest(TYPE_I64)), cast(TYPE_U64, it.is_negative));
    note_when(code, overflows, type == TYPE_I64 ? less(largest, value) : boolean(false));
    store(code, numbers, index_over(shape),
          cast(type, choose(it.is_negative, sub(like(value, 0), value), value)));
    store(code, fits, index_over(shape), invert(overflows));
    end_program(program);
    require_all(shape, load(fits, reduction_over(shape)), "a number does not fit in 64 bits");
    return numbers;
}

// In two steps, since a subnormal result needs a power that no double holds.
static Expr *times_power_of_ten(Expr *x, Expr *power) {
    enum { LARGEST = 308 };
    double *powers = NEW_ARRAY(double, LARGEST + 1);
    for (int i = 0; i <= LARGEST; i++)
        powers[i] = strtod(format("1e%d", i), NULL);
    Tensor *table = literal(TYPE_F64, DIMS(integer(LARGEST + 1)), powers);
    for (int step = 1; step >= 0; step--) {
        Expr *part = plus(unary(OP_ABS, power), (int64_t)-step * LARGEST);
        Expr *factor = load(table, DIMS(clamp(part, integer(0), integer(LARGEST))));
        x = choose(less(power, integer(0)), divide(x, factor), mul(x, factor));
    }
    return x;
}

static Tensor *parse_floats(StringTensor x) {
    const int64_t full = 100000000000000000; // and room for one more digit
    const int64_t huge_power = (int64_t)1 << 40;
    Dims shape = x.spans->shape;
    Program *program = begin_program(shape);
    Code *code = &program->code;
    Tensor *numbers = program_result(program, TYPE_F64, shape);
    Expr *digits = mutable(code, "digits", integer(0));
    Expr *scale = mutable(code, "scale", integer(0));
    Expr *power = mutable(code, "power", integer(0));
    Expr *is_power = mutable(code, "is_power", boolean(false));
    Expr *is_small = mutable(code, "is_small", boolean(false));
    Expr *special = mutable(code, "special", number(TYPE_F64, 0));
    Reader it = {code};
    begin_bytes(&it, x);
    Expr *is_minus = equal(it.byte, integer('-'));
    note_when(code, it.is_negative, both(is_minus, invert(is_power)));
    note_when(code, is_small, both(is_minus, is_power));
    note_when(code, it.is_fraction, equal(it.byte, integer('.')));
    note_when(code, is_power, is_letter(&it, 'e'));
    assign(code, special,
           choose(is_letter(&it, 'f'), like(special, INFINITY),
                  choose(is_letter(&it, 'a'), like(special, NAN), special)));
    begin_when(code, both(it.is_digit, is_power));
    assign(code, power, minimum(add(times(power, 10), it.digit), integer(huge_power)));
    end(code);
    begin_when(code, both(it.is_digit, invert(is_power)));
    Expr *is_full = at_most(integer(full), digits);
    assign(code, scale, sub(add(scale, cast(TYPE_I64, is_full)), cast(TYPE_I64, it.is_fraction)));
    assign(code, digits, choose(is_full, digits, add(times(digits, 10), it.digit)));
    end(code);
    end(code);
    Expr *total = let(code, "total", add(scale, choose(is_small, negate(power), power)));
    Expr *size = add(special, times_power_of_ten(cast(TYPE_F64, digits), total));
    store(code, numbers, index_over(shape), choose(it.is_negative, negate(size), size));
    end_program(program);
    return numbers;
}

Tensor *parse_numbers(StringTensor x, Type type) {
    if (!is_float(type)) {
        require_matches(x, "\\s*[-+]?\\d+(\\.\\d*)?\\s*", "a string is not an integer");
        return parse_integers(x, is_signed(type) ? TYPE_I64 : TYPE_U64);
    }
    require_matches(x,
                    "\\s*[-+]?((\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?|(?i:inf|infinity|nan))\\s*",
                    "a string is not a number");
    return parse_floats(x);
}
