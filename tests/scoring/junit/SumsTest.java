import org.junit.*;

public class SumsTest {
    static int failures, errors;

    @Test public void passes() {}
    @Test public void passesTheThirdTime() { Assert.assertEquals(3, ++failures); }
    @Test public void passesAfterAnError() { if (++errors == 1) throw new IllegalStateException("No space left on device"); }
    @Test public void neverPasses() { Assert.fail("wrong"); }
    @Ignore @Test public void ignored() {}
}
