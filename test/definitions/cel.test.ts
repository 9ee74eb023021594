import { describe, expect, test } from 'vitest';
import { compileCel } from '../../src/definitions/cel-expression.js';
import { celCostSpent, evaluateCel } from '../../src/interpreter/cel.js';
import { evaluate, literal } from '../../src/interpreter/expression.js';

const data = {
  n: 7,
  half: 0.5,
  list: [10, 20, 30],
  nothing: null,
  odd: JSON.parse('{"constructor": 1, "__proto__": {"a": 2}, "toString": "x", "a-b": 3}'),
  people: [
    { name: 'b', age: 40 },
    { name: 'a', age: 30 },
  ],
};

function failureOf(text, variables = data) {
  try {
    evaluateCel(text, variables);
  } catch (thrown) {
    return thrown.error;
  }
  throw new Error(`${text} did not fail`);
}

describe('values', () => {
  test.each([
    ['[n + 1, n + half, n / 2, 7 / 2, int(7 / 2), n % 2, -n, 2u + 1]', [8, 7.5, 3.5, 3.5, 3, 1, -7, 3]],
    ['[n == 7.0, n < 7.5, 7.0 in [n], [1, 2] == [1.0, 2.0], n == "7"]', [true, true, true, true, false]],
    ['[list[n - 6], string(n), range(n - 4), range(1, 3)]', [20, '7', [0, 1, 2], [1, 2]]],
    ['[n > 1 ? 1 : "x", [1, "a", null], {"a": 1, "b": "x"}]', [1, [1, 'a', null], { a: 1, b: 'x' }]],
    ['[odd.constructor, odd["__proto__"].a, odd["a-b"], size(odd)]', [1, 2, 3, 4]],
    ['toJson({"constructor": 1, "__proto__": 2})', '{"constructor":1,"__proto__":2}'],
    ['[has(people[0].constructor), has(list.length), "toString" in people[0]]', [false, false, false]],
    ['[has(odd.constructor), has(nothing.a), has(odd.a.b), has(odd["a-b"])]', [true, false, false, true]],
    ['[nothing.?a.b.orValue(1), list[?9].orValue(2), odd.?x, odd.?x.or(list[?0]).value()]', [1, 2, null, 10]],
    ['[odd.missing || true, false && odd.missing, [0, 1].exists(x, 1 / x == 1)]', [true, false, true]],
    ['people.filter(p, p.age > 35).map(p, p.name)', ['b']],
    ['[list.map(x, x > 10, x / 10), list.all(x, x > 10), list.exists_one(x, x > 20)]', [[2, 3], false, true]],
    ['people.sortBy(p, p.age).map(p, p.name).join(", ")', 'a, b'],
    ['cel.bind(n, n + 1, [1].map(x, [2].map(x, x * n)))', [[16]]],
    ['[list.sum(), list.min(), max(1, n), list.slice(1, 99), list.reverse()[0]]', [60, 10, 7, [20, 30], 30]],
    ['[[3, [1]], [10]].flatten().flatten().sort()', [1, 3, 10]],
    ['size([{"a": 1, "b": 2}, {"b": 2, "a": 1}, 1, "1", 1.0].distinct())', 3],
    ['{"a": 1}.merge({"b": 2}).keys() + {"c": 3}.values()', ['a', 'b', 3]],
    ['[size("a😀b"), "a😀b".indexOf("b"), "a😀b".substring(1, 2), "abab".lastIndexOf("a")]', [3, 2, '😀', 2]],
    ['["a,b,c".split(",", 2), "a.b.c".replace(".", "$&"), " A ".trim().lowerAscii()]', [['a', 'b,c'], 'a$&b$&c', 'a']],
    ['["v1.20".matches("^v\\\\d"), "v1.20".find(r"\\.(\\d+)"), "x".find("y")]', [true, '20', null]],
    ['[int(" 42"), double("1e3"), bool("true"), round(-2.5), fromJson("[1]")]', [42, 1000, true, -3, [1]]],
    ['[type(n) == int, type(half) == double, type(list) == type([]), type(nothing)]', [true, true, true, 'null_type']],
    ['[b"hi", string(bytes("é")), bytes("é").base64()]', ['aGk=', 'é', 'w6k=']],
    ['timestamp("2026-01-31T23:00:00-02:00") + duration("1h30m")', '2026-02-01T02:30:00Z'],
    ['[timestamp("2026-01-02") - timestamp("2026-01-01"), int(timestamp(5))]', ['86400s', 5]],
    [
      'cel.bind(t, timestamp("2026-07-01T23:30:00Z"), [t.getHours(), t.getHours("Europe/Berlin"), t.getMinutes("+05:45"), t.getDayOfYear(), t.getDate("UTC")])',
      [23, 1, 15, 181, 1],
    ],
  ])('%s', (text, expected) => {
    expect(evaluateCel(text, data)).toStrictEqual(expected);
  });

  test.each([
    ['people[0].nmae', 'people[0] has no field "nmae" (it has name, age)'],
    ['nothing.a', 'since it is null'],
    ['list[3]', 'has no item 3; its size is 3'],
    ['list[half]', 'has no item 0.5'],
    ['n / 0', 'division by zero'],
    ['1e308 * 10.5', 'too large'],
    ['fromJson("1e999")', 'too large'],
    ['9007199254740991 + n', 'an integer must lie within'],
    ['9007199254740993', 'an integer must lie within'],
    ['"a" + n', '"+" cannot take (string, number)'],
    ['n < "8"', 'cannot order number and string'],
    ['n ? 1 : 2', 'n must be true or false'],
    ['int("")', 'is not an integer'],
    ['timestamp("2026-01-02T03:04:05")', 'is not a time'],
    ['timestamp("2026-02-30")', 'is not a time'],
    ['duration("soon")', 'is not a duration'],
    ['"a".matches("(?=a)")', 'regexp'],
  ])('%s fails with its cause', (text, cause) => {
    const { category, message } = failureOf(text);
    expect(category).toBe('expression_error');
    expect(message).toContain(text);
    expect(message).toContain(cause);
  });
});

describe('cost', () => {
  const items = Array.from({ length: 10_000 }, (_, id) => ({ id, name: `service-number-${id}` }));
  const costOf = (text, variables) => {
    const before = celCostSpent();
    evaluateCel(text, variables);
    return celCostSpent() - before;
  };
  const doubled = (seed, twice) => `cel.bind(a, ${seed}, ${`cel.bind(a, ${twice}, `.repeat(40)}a${')'.repeat(41)}`;

  test.each([
    ['nested comprehensions', 'items.map(a, items.map(b, items.map(c, 1)))'],
    ['an error that || would absorb', 'items.all(a, items.all(b, true)) || true'],
    ['errors that exists absorbs', 'items.exists(a, items.exists(b, b.missing))'],
    ['a range', 'range(1000000000000)'],
    ['a doubled text', doubled('"ab"', 'a + a')],
    ['a doubled list', doubled('[1]', 'a + a')],
    ['a list that shares its halves', doubled('[1]', '[a, a]')],
    ['one list held many times', 'items.map(a, items)'],
    ['a replacement', 'cel.bind(t, toJson(items), t.replace("e", t))'],
    ['a search in a search', 'items.filter(a, a in items)'],
    ['many patterns', 'items.map(a, a.name.matches(a.name))'],
    ['a wide pattern', 'toJson(items).matches("[a-z]*e.{900}!")'],
    ['time zones', 'items.map(a, timestamp(a.id).getHours("Asia/Tokyo"))'],
  ])('%s is stopped', (_name, text) => {
    expect(failureOf(text, { items }).message).toContain('cost limit');
  });

  test('ordinary work on 10,000 items fits', () => {
    const text = 'items.filter(i, i.name.matches("^service-.*0$")).sortBy(i, -i.id).map(i, {"id": i.id})';
    expect(evaluateCel(text, { items })[0]).toEqual({ id: 9990 });
    expect(evaluateCel('items.map(i, i.merge({"up": true})).distinct()', { items })).toHaveLength(10_000);
  });

  test('a pattern that would backtrack is answered', () => {
    expect(evaluateCel('text.matches("(a+)+$")', { text: `${'a'.repeat(50_000)}!` })).toBe(false);
  });

  test('reading one item costs the same in a list of any size, and copies nothing', () => {
    expect(costOf('items[0]', { items })).toBe(costOf('items[0]', { items: items.slice(0, 1) }));
    expect(evaluateCel('items', { items })).toBe(items);
  });

  test('the cost does not depend on what ran before', () => {
    const text = '["first", "time"].map(word, word.matches("t$"))';
    expect(costOf(text, {})).toBe(costOf(text, {}));
  });
});

describe('compileCel', () => {
  function pathsOf(text) {
    const paths = [];
    compileCel(text, ({ path, guarded }) => {
      paths.push(path.join('/') + (guarded ? '?' : ''));
      return { value: literal(null), depth: 1 };
    });
    return paths;
  }

  test.each([
    ['steps.a.b + steps["a-b"].c[0].d + steps[key]', ['steps/a/b', 'steps/a-b/c', 'steps', 'key']],
    ['has(steps.x.y) && p.?q.orValue(r)', ['steps/x/y?', 'p/q?', 'r']],
    ['x.map(x, x.a + y) + [x.b]', ['x', 'y', 'x/b']],
    ['cel.bind(a, a.b, {a: optional.of(c.size())})', ['a/b', 'c']],
  ])('finds the free names of %s', (text, paths) => {
    expect(pathsOf(text)).toEqual(paths);
  });

  test('binds what is used, and reads a converted value through its function', () => {
    const { expr } = compileCel('[t.at.getFullYear(), has(t.at), t.n, type(t.n) == int]', ({ path }) => {
      if (path[0] !== 't') return { problem: 'unknown' };
      if (path[1] === 'n') return { value: literal(1), depth: 2 };
      return { value: literal('2026-01-02'), depth: 2, convert: 'timestamp' };
    });
    expect(evaluate(expr, { read: () => undefined })).toEqual([2026, true, 1, true]);
  });

  test.each([
    ['1 +', 'Unexpected token'],
    ['"a".startWith("a")', 'did you mean "startsWith"?'],
    ['size(1, 2)', '"size" takes (list)'],
    ['has(1)', 'write has(value.field)'],
    ['[1].filter(true)', 'write list.filter(x, ...)'],
    ['list', 'no such name'],
    [`1${'+1'.repeat(5000)}`, 'Exceeded'],
    ['!'.repeat(100_000), 'not valid CEL'],
  ])('refuses bad text %#', (text, problem) => {
    expect(compileCel(text, () => ({ problem: 'no such name' })).problem).toContain(problem);
  });
});
