import ij.gui.Roi;
import ij.io.RoiDecoder;
import java.awt.Point;

/** Prints, for each .roi file, what ImageJ itself makes of it: its slice, and the pixels of its area. */
public class Pixels {
    public static void main(String[] paths) throws Exception {
        for (String path : paths) {
            Roi roi = new RoiDecoder(path).getRoi();
            StringBuilder line = new StringBuilder().append(roi.getPosition());
            if (roi.isArea())
                for (Point point : roi.getContainedPoints()) line.append(" " + point.x + " " + point.y);
            System.out.println(line);
        }
    }
}
